//! `startline import`: actions-runner-controller's resources as ScaleSets.
//!
//! The sets go to standard output. Whatever could not be carried over goes to standard error.

mod fields;
mod legacy;
mod scale_set;
mod schedule;
mod source;
mod template;

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Result, bail, ensure};
use kube::ResourceExt;
use startline_cluster::ScaleSet;
use startline_model::text::{counted, is_dns_label};
use startline_observe::SetView;
use url::Url;

use crate::{
    Outcome, cluster, input,
    terminal::{self, BAD, BOLD, Format, Page, plain, progress, span},
};
use source::{AUTOSCALER, DEPLOYMENT, Found, Resource, SCALE_SET};

#[derive(clap::Args)]
pub struct Options {
    /// YAML or JSON files, or - for standard input [default: read the cluster]
    files: Vec<PathBuf>,
    /// The same, as kubectl spells it
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    more_files: Vec<PathBuf>,
    /// Read every namespace of the cluster
    #[arg(short = 'A', long, conflicts_with_all = ["files", "more_files"])]
    all_namespaces: bool,
    /// The Secret for RunnerDeployments and RunnerSets that used the controller's own
    #[arg(long, value_name = "NAME", default_value = "controller-manager")]
    secret: String,
    /// Their GitHub server
    #[arg(long, value_name = "URL", default_value = "https://github.com", value_parser = input::web_url)]
    github_url: Url,
}

#[derive(Default)]
struct Import {
    sets: Vec<ScaleSet>,
    report: Page,
    left_out: usize,
}

pub async fn run(options: &Options, cluster: &cluster::Options, format: Format) -> Result<Outcome> {
    let Found { resources, other_kinds } = read(options, cluster).await?;
    let mut import = Import::default();
    for resource in &resources {
        import.add(resource, &resources, options);
    }
    terminal::manifests(&import.sets, format)?;
    import.sum_up(other_kinds);
    import.report.aside();
    let is_sound = |set| SetView::new(set).is_ok_and(|view| view.set.policy.is_ok());
    Ok(Outcome::success_if(import.left_out == 0 && import.sets.iter().all(is_sound)))
}

async fn read(options: &Options, cluster: &cluster::Options) -> Result<Found> {
    let files: Vec<_> = options.files.iter().chain(&options.more_files).collect();
    let (mut found, mut place) = (Found::default(), "in these files".to_owned());
    for file in &files {
        found.add_file(file)?;
    }
    if files.is_empty() {
        let cluster = cluster.connect().await?;
        let reading = source::read_cluster(&cluster, options.all_namespaces);
        found.resources = progress("Reading the cluster", reading).await?;
        place = match options.all_namespaces {
            true => "in this cluster".into(),
            false => format!("in namespace {}; try -n or -A", cluster.namespace),
        };
    }
    ensure!(
        !found.resources.is_empty(),
        "there is no AutoscalingRunnerSet, RunnerDeployment or RunnerSet {place}"
    );
    Ok(found)
}

/// Whether `autoscaler` is the HorizontalRunnerAutoscaler of `target`.
fn scales(autoscaler: &Resource, target: &Resource) -> bool {
    let named = |field| autoscaler.spec["scaleTargetRef"][field].as_str().map(str::trim);
    let namespaces = autoscaler.namespace.as_ref().zip(target.namespace.as_ref());
    autoscaler.kind == AUTOSCALER
        && named("kind")
            .filter(|it| !it.is_empty())
            .unwrap_or(DEPLOYMENT)
            .eq_ignore_ascii_case(target.kind)
        && named("name").is_some_and(|name| name.eq_ignore_ascii_case(&target.name))
        && namespaces.is_none_or(|(own, theirs)| own == theirs)
}

impl Import {
    fn add(&mut self, resource: &Resource, all: &[Resource], options: &Options) {
        let mut notes = Vec::new();
        let outcome = match resource.kind {
            AUTOSCALER if all.iter().any(|target| scales(resource, target)) => return,
            _ => self.convert(resource, all, options, &mut notes),
        };
        match outcome {
            Ok(set) => {
                let title = format!("{} → ScaleSet {}", resource.title(), set.name_any());
                self.report.line([span(BOLD, title)]);
                notes.iter().for_each(|note| self.report.line([plain("  - "), plain(note)]));
                self.sets.push(set);
            }
            Err(error) => {
                let title = format!("{} is left out: ", resource.title());
                self.report.line([span(BAD, title), plain(format!("{error:#}"))]);
                self.left_out += 1;
            }
        }
    }

    fn convert(
        &self,
        resource: &Resource,
        all: &[Resource],
        options: &Options,
        notes: &mut Vec<String>,
    ) -> Result<ScaleSet> {
        let is_named = resource.name.split('.').all(is_dns_label);
        ensure!(is_named, "metadata.name must be letters, digits, dots and dashes");
        let autoscalers: Vec<_> = all.iter().filter(|it| scales(it, resource)).collect();
        let spec = match (resource.kind, &autoscalers[..]) {
            (AUTOSCALER, _) => bail!("what it scales is not here; import the two together"),
            (SCALE_SET, _) => scale_set::convert(resource, notes)?,
            (_, [_, _, ..]) => bail!("several autoscalers name it; keep one"),
            (_, one) => legacy::convert(resource, one.first().copied(), options, notes)?,
        };
        let set = ScaleSet::new(&self.free_name(resource), spec);

        // Validate the set as the agent will.
        let judged =
            SetView::new(&set).and_then(|view| view.set.policy.map(|_| view.set.route.key));
        let has_key = |other: &&ScaleSet, key| other.route().is_ok_and(|route| route.key == key);
        match judged {
            Ok(key) => {
                notes.extend(self.sets.iter().find(|it| has_key(it, key.clone())).map(|twin| {
                    format!(
                        "{} has the same URL, group and labels, so only one of them runs",
                        twin.name_any()
                    )
                }))
            }
            Err(problem) => notes.push(format!("edit it before you apply it: {}", problem.message)),
        }
        Ok(set)
    }

    /// A name that no imported set has yet. Sets from several of ARC's namespaces end up in one.
    fn free_name(&self, resource: &Resource) -> String {
        let name = &resource.name;
        let qualified = resource.namespace.iter().map(|namespace| format!("{namespace}-{name}"));
        let numbered = (2..).map(|number| format!("{name}-{number}"));
        let mut names = [name.clone()].into_iter().chain(qualified).chain(numbered);
        names.find(|name| self.sets.iter().all(|set| set.name_any() != *name)).unwrap_or_default()
    }

    fn sum_up(&mut self, other_kinds: BTreeSet<String>) {
        let list = |names: BTreeSet<String>| Vec::from_iter(names).join(", ");
        self.report.gap();
        if !other_kinds.is_empty() {
            self.report
                .line([plain(format!("Other kinds were passed over: {}.", list(other_kinds)))]);
        }
        if !self.sets.is_empty() {
            let secrets = self.sets.iter().map(|set| set.spec.github_config_secret.clone());
            self.report.line([plain(format!(
                "{} to apply in Startline's namespace, with a copy of each credential: {}.",
                counted(self.sets.len(), "ScaleSet"),
                list(secrets.collect())
            ))]);
        }
        if self.left_out > 0 {
            let left_out = counted(self.left_out, "resource");
            self.report.line([span(BAD, format!("{left_out} left out: see above."))]);
        }
    }
}
