//! What we add to a pod, together with what a template brings.

use super::*;

fn variable<'a>(container: &'a Value, name: &str) -> Option<&'a str> {
    container["env"].as_array()?.iter().find(|it| it["name"] == name)?["value"].as_str()
}

/// The volume that holds a path in a container, the place in it, and whether it can be written.
fn resolve(container: &Value, path: &str) -> (String, String, bool) {
    let plain = |path: &str| path.trim_end_matches('/').replacen("/var/run", "/run", 1);
    let mounts = container["volumeMounts"].as_array().unwrap().iter();
    let holding = mounts.filter_map(|mount| {
        let folder = plain(mount["mountPath"].as_str()?);
        let rest = plain(path).strip_prefix(&folder)?.to_owned();
        (rest.is_empty() || rest.starts_with('/')).then_some((mount, rest))
    });
    let (mount, rest) = holding.min_by_key(|(_, rest)| rest.len()).expect(path);
    let place = format!("{}{rest}", mount["subPath"].as_str().unwrap_or_default());
    (mount["name"].as_str().unwrap().into(), place, mount["readOnly"] != true)
}

/// A dind set whose template has these fields for the runner and the daemon.
fn dind_set(runner: &str, daemon: &str) -> String {
    let containers = format!("[{{name: runner, {runner}}}, {{name: dind, {daemon}}}]");
    format!("containerMode: {{type: dind}}\ntemplate: {{spec: {{containers: {containers}}}}}")
}

/// The runner and the daemon of such a set, which has no caveat about them.
fn with_dind(runner: &str, daemon: &str, more: &str) -> [Value; 2] {
    let yaml = format!("{}\n{more}", dind_set(runner, daemon));
    assert_eq!(caveats(&yaml), "[]", "{yaml}");
    let spec = &pod(&yaml)["spec"];
    [named(&spec["containers"], "runner").clone(), named(&spec["initContainers"], "dind").clone()]
}

fn caveats(yaml: &str) -> String {
    format!("{:?}", blueprint(yaml).unwrap().caveats())
}

#[test]
fn the_runner_the_daemon_and_its_probe_reach_one_socket() {
    let host = |path| format!("env: [{{name: DOCKER_HOST, value: 'unix://{path}'}}]");
    let mount =
        |name, path| format!("volumeMounts: [{{name: {name}, mountPath: {path}, readOnly: true}}]");
    let runners = [
        String::new(),
        host("/run/docker/docker.sock"),
        host("/run/docker.sock"),
        mount("dind-sock", "/run/docker"),
        mount("dind-sock", "/var/run/"),
        format!("{}, {}", host("/run/docker/docker.sock"), mount("dind-sock", "/run/docker")),
        format!("{}, {}", host("/sockets/docker.sock"), mount("own", "/sockets")),
    ];
    let daemons = [
        "",
        "volumeMounts: [{name: dind-sock, mountPath: /elsewhere}]",
        "args: [dockerd, --host=unix:///run/dind/docker.sock]",
        "args: [dockerd, -H, 'unix:///var/run/docker.sock']",
        "args: [dockerd, --mtu=1400]",
    ];
    for (runner, daemon) in runners.iter().flat_map(|runner| daemons.map(|it| (runner, it))) {
        let case = format!("{runner} with {daemon}");
        let [runner, daemon] = with_dind(runner, daemon, "");
        let usual = "/var/run/docker.sock";
        let socket =
            |host: Option<&str>| host.map_or(usual, |it| &it["unix://".len()..]).to_owned();
        let words = daemon["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
        let listens = socket(words.filter_map(|it| it.find("unix://").map(|at| &it[at..])).next());

        let (volume, place, _) = resolve(&runner, &socket(variable(&runner, "DOCKER_HOST")));
        assert_eq!(resolve(&daemon, &listens), (volume, place, true), "{case}");
        assert_eq!(
            socket(variable(&daemon, "DOCKER_HOST")).replace("/var", ""),
            listens.replace("/var", ""),
            "{case}"
        );
    }
}

#[test]
fn a_runner_that_asks_for_docker_over_loopback_finds_it_there() {
    let [_, daemon] =
        with_dind("env: [{name: DOCKER_HOST, value: 'tcp://localhost:2375'}]", "", "");
    assert!(daemon["args"].as_array().unwrap().contains(&json!("--host=tcp://127.0.0.1:2375")));
    for container in with_dind("", "args: [dockerd, '--host=tcp://0.0.0.0:2375']", "") {
        assert_eq!(variable(&container, "DOCKER_HOST"), Some("tcp://127.0.0.1:2375"));
    }
}

#[test]
fn a_runner_and_a_daemon_that_cannot_meet_are_named() {
    for (runner, daemon) in [
        ("env: [{name: DOCKER_HOST, value: 'unix:///run/a.sock'}]", "args: [dockerd]"),
        ("", "volumeMounts: [{name: other, mountPath: /var/run}]"),
        ("", "volumeMounts: [{name: other, mountPath: /home/runner/_work}]"),
    ] {
        assert!(caveats(&dind_set(runner, daemon)).contains("both"), "{runner} with {daemon}");
    }
}

#[test]
fn the_daemon_sees_the_folders_that_the_runner_hands_to_containers() {
    let [runner, daemon] = with_dind(
        "env: [{name: POD, value: p}, {name: RUNNER_TOOL_CACHE, value: /opt/cache/tools}],
         volumeMounts: [
           {name: disk, mountPath: /home/runner/_work, subPathExpr: $(POD)},
           {name: actions, mountPath: /home/runner/_work/_actions, subPath: a},
           {name: tools, mountPath: /opt/cache},
           {name: node, mountPath: /home/runner/externals},
           {name: login, mountPath: /etc/login}]",
        "",
        "",
    );
    for path in [
        "/home/runner/_work/a",
        "/home/runner/_work/_actions/b",
        "/opt/cache/tools",
        "/home/runner/externals",
    ] {
        assert_eq!(resolve(&daemon, path), resolve(&runner, path), "{path}");
    }
    assert_eq!(variable(&daemon, "POD"), Some("p"));
    assert!(!all(&daemon["volumeMounts"], "name").contains(&"login"));
}

#[test]
fn a_runner_with_another_user_may_use_the_socket() {
    let runner = "securityContext: {runAsUser: 1000}, env: [{name: DOCKER_GROUP_GID, value: 999}]";
    let pod = pod(&format!("containerMode: {{type: dind}}\n{}", with_runner(runner)));
    assert_eq!(pod["spec"]["securityContext"]["supplementalGroups"], json!([999]));
    assert_eq!(variable(&pod["spec"]["initContainers"][1], "DOCKER_GROUP_GID"), Some("999"));
}

#[test]
fn job_pods_find_the_claim_behind_the_work_folder() {
    let set = |volume: &str| {
        let runner = "{name: runner, volumeMounts: [{name: disk, mountPath: /home/runner/_work}]}";
        let spec = format!("{{containers: [{runner}], volumes: [{{name: disk, {volume}}}]}}");
        format!("containerMode: {{type: kubernetes}}\ntemplate: {{spec: {spec}}}")
    };
    for (volume, claim) in [
        ("ephemeral: {}", "$(ACTIONS_RUNNER_POD_NAME)-disk"),
        ("persistentVolumeClaim: {claimName: shared}", "shared"),
    ] {
        assert_eq!(variable(&runner(&set(volume)), "ACTIONS_RUNNER_CLAIM_NAME"), Some(claim));
        assert_eq!(caveats(&set(volume)), "[]");
    }
    assert!(caveats(&set("emptyDir: {}")).contains("job pods cannot see"));
}

#[test]
fn the_clusters_own_addresses_never_go_to_a_proxy() {
    let proxy = "proxy: {https: {url: 'http://proxy.test'}, noProxy: [a.test]}";
    let own_proxy = "{name: AT, value: own}, {name: HTTP_PROXY, value: 'http://$(AT)'}";
    let from_map = "{name: no_proxy, valueFrom: {configMapKeyRef: {name: a, key: b}}}";
    for (variables, set, first) in [
        ("", proxy, "a.test,"),
        ("{name: NO_PROXY, value: 'b.test, localhost'}", proxy, "b.test,localhost,a.test,"),
        (from_map, proxy, "$(STARTLINE_NO_PROXY_0),a.test,"),
        (own_proxy, "", ""),
    ] {
        let rest = if first.contains("localhost") {
            &IN_CLUSTER["localhost,".len()..]
        } else {
            IN_CLUSTER
        };
        let [runner, daemon] = with_dind(&format!("env: [{variables}]"), "", set);
        for (container, name) in
            [&runner, &daemon].iter().flat_map(|it| [(it, "no_proxy"), (it, "NO_PROXY")])
        {
            assert_eq!(variable(container, name), Some(&*format!("{first}{rest}")), "{variables}");
        }
        for name in ["AT", "HTTP_PROXY"] {
            assert_eq!(variable(&daemon, name), variable(&runner, name), "{variables}");
        }
    }
    assert_eq!(variable(&runner(""), "no_proxy"), None);
    let from_all =
        runner(&format!("{proxy}\n{}", with_runner("envFrom: [{secretRef: {name: a}}]")));
    assert!(
        variable(&from_all, "no_proxy").unwrap().starts_with("$(no_proxy),$(NO_PROXY),a.test,")
    );
}

#[test]
fn no_proxy_is_rewritten_for_the_runner_and_what_it_ignores_is_named() {
    let set = |list| format!("proxy: {{https: {{url: 'http://proxy.test'}}, noProxy: {list}}}");
    let typed = set(
        "['*.corp.example', 'https://git.test/; b.test:8443', 10.0.0.0/8, 10.1.2.3, '10.*', '::1']",
    );
    let expected = ".corp.example,git.test,b.test:8443,10.0.0.0/8,10.1.2.3,10.*,::1";
    assert_eq!(variable(&runner(&typed), "no_proxy"), Some(&*format!("{expected},{IN_CLUSTER}")));
    assert!(
        caveats(&typed).contains("ignores 10.0.0.0/8, 10.1.2.3, 10.* in"),
        "{}",
        caveats(&typed)
    );
    assert_eq!(caveats(&set("['*.corp.example']")), "[]");
    assert_eq!(variable(&runner(&set("[a.test, '*']")), "no_proxy"), Some("*"));
}

const CA: &str = "githubServerTLS: {certificateFrom: {configMapKeyRef: {name: ca, key: ca.crt}}, runnerMountPath: /certs/}";

#[test]
fn the_runner_git_and_node_are_pointed_at_the_ca_whatever_the_template_mounts() {
    for (fields, folders) in [
        ("", "/etc/ssl/certs:/certs"),
        ("env: [{name: SSL_CERT_DIR, value: /own}]", "/own:/certs"),
        ("volumeMounts: [{name: roots, mountPath: /certs}]", "/etc/ssl/certs:/etc/startline"),
        (
            "volumeMounts: [{name: github-server-tls-cert, mountPath: /other}]",
            "/etc/ssl/certs:/certs",
        ),
    ] {
        let runner = runner(&format!("{CA}\n{}", with_runner(fields)));
        assert_eq!(variable(&runner, "SSL_CERT_DIR"), Some(folders));
        let path = format!("{}/ca.crt", folders.rsplit(':').next().unwrap());
        for name in ["GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"] {
            assert_eq!(variable(&runner, name), Some(&*path));
        }
        assert_eq!(
            resolve(&runner, &path),
            ("github-server-tls-cert".into(), "ca.crt".into(), false)
        );
    }
}

#[test]
fn every_way_to_ask_for_windows_counts() {
    let affinity = |terms: &[&str]| {
        let terms: Vec<_> = terms
            .iter()
            .map(|rule| format!("{{matchExpressions: [{{key: kubernetes.io/os, {rule}}}]}}"))
            .collect();
        format!(
            "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{}]}}}}}}",
            terms.join(",")
        )
    };
    let set = |field: &str| {
        format!("template: {{spec: {{{field}, containers: [{{name: runner, image: a}}]}}}}")
    };
    let shell =
        |field: &str| runner(&set(field))["lifecycle"]["preStop"]["exec"]["command"][0].clone();
    let (windows, linux) = ("operator: In, values: [windows]", "operator: In, values: [linux]");
    for field in [
        "os: {name: Windows}",
        "nodeSelector: {kubernetes.io/os: windows}",
        "nodeSelector: {beta.kubernetes.io/os: ' Windows'}",
        "nodeSelector: {node.kubernetes.io/windows-build: 10.0.20348}",
        &affinity(&[windows, "operator: NotIn, values: [linux]"]),
    ] {
        assert_eq!(shell(field), "powershell.exe", "{field}");
        let problem = blueprint(&format!("{CA}\n{}", set(field))).unwrap_err();
        assert!(problem.message.contains("import the CA in your image"), "{problem}");
    }
    assert_eq!(shell(&affinity(&[windows, linux])), "/bin/sh");
    let both = set("os: {name: linux}, nodeSelector: {kubernetes.io/os: windows}");
    assert!(blueprint(&both).unwrap_err().message.contains("both Linux and Windows"));
}

#[test]
fn what_leaves_a_job_exposed_is_named() {
    for (spec, named) in [
        ("containers: [{name: runner}, {name: db}]", "stops `db`"),
        ("containers: [{name: runner, command: [/bin/Runner.Listener, run]}]", "without /bin/sh"),
        ("containers: [{name: runner, image: 'own/runner:distroless'}]", "without /bin/sh"),
        ("terminationGracePeriodSeconds: 30", "only 30 s"),
        ("initContainers: [{name: db, restartPolicy: Always}]", "[]"),
    ] {
        let found = caveats(&format!("template: {{spec: {{{spec}}}}}"));
        assert!(found.contains(named), "{found}");
    }
    let made_native = "containerMode: {type: dind}\ntemplate: {spec: {containers: [{name: dind}]}}";
    assert_eq!(caveats(made_native), "[]");
}

#[test]
fn only_a_runner_with_a_sidecar_a_shell_and_no_hook_of_its_own_watches_for_its_retirement() {
    for (spec, watches) in [
        ("containers: [{name: runner}, {name: db}]", true),
        ("initContainers: [{name: db, restartPolicy: Always}]", true),
        ("initContainers: [{name: setup}, {name: dind, restartPolicy: Always}]", false),
        ("containers: [{name: runner, command: []}, {name: db}]", false),
        (
            "containers: [{name: runner, lifecycle: {preStop: {sleep: {seconds: 1}}}}, {name: db}]",
            false,
        ),
    ] {
        let runner = runner(&format!("template: {{spec: {{{spec}}}}}"));
        assert_eq!(runner["lifecycle"]["postStart"].is_object(), watches, "{spec}");
    }
}
