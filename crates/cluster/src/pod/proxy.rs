//! The proxy's variables, for the runner and for Docker's daemon.

use std::{collections::HashSet, net::IpAddr};

use startline_model::text::tidy;

use super::{
    Caveat,
    secret::{self, HTTP_PROXY, HTTPS_PROXY},
    template::{Container, Named, PodSpec, literal},
};
use crate::Proxy;

const NO_PROXY: &str = "no_proxy";
/// Holds a template's own list where that comes from a Secret or a ConfigMap.
const OWN_NO_PROXY: &str = "STARTLINE_NO_PROXY";
/// The cluster's own addresses, which no proxy can reach. `::1` is left out because the runner
/// would read it as every host that ends in `.1`.
const IN_CLUSTER: [&str; 6] = [
    "localhost",
    "127.0.0.1",
    "kubernetes.default",
    ".svc",
    ".cluster.local",
    "$(KUBERNETES_SERVICE_HOST)",
];

/// Sets the proxy variables. Those that the template gives the runner win, and apply to the daemon
/// too.
pub fn install(proxy: Option<&Proxy>, pod: &mut PodSpec, runner: &mut Container) -> Vec<Caveat> {
    // Programs disagree on the case of these names. Windows knows no case.
    let cases = if pod.is_windows() { 1 } else { 2 };
    let mut daemon = pod.daemon();
    for key in [HTTP_PROXY, HTTPS_PROXY, NO_PROXY] {
        if let Some(daemon) = daemon.as_mut().filter(|daemon| !has_variable(daemon, key)) {
            daemon.copy_variables(runner, |name| name.eq_ignore_ascii_case(key));
        }
    }
    let proxy = proxy.cloned().unwrap_or_default();
    let listed = entries(&proxy.no_proxy.join(","));
    for container in daemon.into_iter().chain([&mut *runner]) {
        for (key, server) in [(HTTP_PROXY, &proxy.http), (HTTPS_PROXY, &proxy.https)] {
            if server.is_some() && !has_variable(container, key) {
                for name in spellings(key, cases) {
                    container.add_env_from(&name, secret::reference(key));
                }
            }
        }
        let has_proxy = [HTTP_PROXY, HTTPS_PROXY].iter().any(|key| has_variable(container, key));
        if has_proxy || !listed.is_empty() {
            set_no_proxy(container, &listed, cases);
        }
    }
    let list = runner.variable(NO_PROXY).map_or("", |variable| variable.text("value"));
    unknown_to_the_runner(list).into_iter().collect()
}

/// Sets `no_proxy` to the template's entries, the set's and the cluster's own addresses.
fn set_no_proxy(container: &mut Container, listed: &[String], cases: usize) {
    let own = container.env.extract_if(.., |it| it.name.eq_ignore_ascii_case(NO_PROXY));
    let mut all = Vec::new();
    for (index, variable) in own.collect::<Vec<_>>().into_iter().enumerate() {
        if variable.other.contains_key("valueFrom") {
            let name = format!("{OWN_NO_PROXY}_{index}");
            all.push(format!("$({name})"));
            container.env.push(Named { name, ..variable });
        } else {
            all.extend(entries(variable.text("value")));
        }
    }
    // Kubernetes expands these from `envFrom`, and leaves one that is not set as it is.
    if all.is_empty() && container.other.contains_key("envFrom") {
        all.extend(spellings(NO_PROXY, cases).map(|name| format!("$({name})")));
    }
    all.extend(listed.iter().map(|entry| literal(entry)));
    all.extend(IN_CLUSTER.map(String::from));
    let mut seen = HashSet::new();
    let list: Vec<_> = all.iter().map(String::as_str).filter(|entry| seen.insert(*entry)).collect();
    // Go and curl take `*` for all hosts only if it stands alone.
    let list = if list.contains(&"*") { "*".into() } else { list.join(",") };
    spellings(NO_PROXY, cases).for_each(|name| container.add_env(&name, &list));
}

/// A list as people type it, in the form that the runner understands.
fn entries(typed: &str) -> Vec<String> {
    let words = typed.split([',', ';', ' ', '\t', '\n']).map(tidy).filter(|word| !word.is_empty());
    let clean = |word: &str| {
        let host = word.split_once("://").map_or(word, |(_, host)| host).trim_end_matches('/');
        host.strip_prefix('*').filter(|domain| domain.starts_with('.')).unwrap_or(host).to_owned()
    };
    words.map(clean).collect()
}

fn unknown_to_the_runner(list: &str) -> Option<Caveat> {
    let is_ignored = |entry: &&str| {
        let host = entry.split(':').next().unwrap_or_default();
        let address = [*entry, host].iter().find_map(|text| text.parse::<IpAddr>().ok());
        let is_pattern = entry.contains('/') || (entry.contains('*') && *entry != "*");
        is_pattern || address.is_some_and(|address| !address.is_loopback())
    };
    let ignored: Vec<_> = list.split(',').filter(is_ignored).collect();
    (!ignored.is_empty()).then(|| {
        Caveat::Ignored(format!(
            "the runner itself ignores {} in noProxy, though a job's tools may not; list the \
             hosts that it must reach directly by name",
            ignored.join(", ")
        ))
    })
}

fn has_variable(container: &Container, name: &str) -> bool {
    container.env.iter().any(|variable| variable.name.eq_ignore_ascii_case(name))
}

fn spellings(name: &str, cases: usize) -> impl Iterator<Item = String> {
    [name.to_owned(), name.to_uppercase()].into_iter().take(cases)
}
