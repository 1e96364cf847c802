use std::time::Duration;

use startline_github::{Client, Clients, Credential, Error, Network};
use startline_github_double::{ALL_PERMISSIONS, Fault, Github, Options, Proxy};
use startline_model::{GithubUrl, Reason};

use crate::{admin, app_key, assert_problem, labels, token};

async fn through(api: &str, credential: &Credential, network: Network) -> Result<Client, Error> {
    Clients::default()
        .get(api, &"https://ghes.test/acme".parse().unwrap(), credential, &network)
        .await
}

#[tokio::test]
async fn every_call_goes_through_the_proxy_to_the_hosts_own_api() {
    let hosts = [
        ("github.com", "api.github.com"),
        ("acme.ghe.com", "api.acme.ghe.com"),
        ("ghes.test", "ghes.test"),
    ];
    for (site, api_host) in hosts {
        let options = if site == "ghes.test" {
            Options::ghes("3.10.0")
        } else {
            Options { tls: true, ..Options::default() }
        };
        let github = Github::with(options).await;
        github.set_quirks(|quirks| quirks.link_origin = Some("https://internal.test".into()));
        (0..101)
            .for_each(|number| drop(github.add_runner("acme", &format!("r{number}"), &["linux"])));
        let app = github.add_app(ALL_PERMISSIONS);
        github.install(&app, "acme");
        let proxy = Proxy::start(&github, Some("me:p@ss")).await;
        let https_proxy = Some(format!("http://me:p%40ss@{}\n", proxy.address()).into());
        let network = Network { ca_pem: github.ca_pem(), https_proxy, ..Network::default() };

        let url: GithubUrl = format!("https://{site}/acme").parse().unwrap();
        let client =
            Clients::default().get(&url.api_url(), &url, &app_key(&app), &network).await.unwrap();
        client.register("runner", 1, &labels()).await.unwrap();
        assert_eq!(client.runners().await.unwrap().len(), 102);
        assert_eq!(github.calls_to("POST", "/access_tokens").len(), 1);
        let mut tunnels = proxy.tunnels();
        tunnels.dedup();
        assert_eq!(tunnels, [format!("{api_host}:443")]);
    }
}

#[tokio::test]
async fn no_proxy_bypasses_the_proxy() {
    let github = Github::with(Options::ghes("3.16.0")).await;
    let (proxy, credential) = (Proxy::start(&github, None).await, token(&github.admin_token()));
    let with_port = github.address().to_string();
    for (entry, tunnels) in
        [("127.0.0.1", 0), (" other.test, 127.0.0.0/8 ", 0), (&with_port, 0), ("other.test", 1)]
    {
        let network = Network {
            ca_pem: github.ca_pem(),
            https_proxy: Some(proxy.address().to_string().into()),
            no_proxy: vec![entry.into()],
            ..Network::default()
        };
        through(&github.api_url(), &credential, network).await.unwrap().runners().await.unwrap();
        assert_eq!(proxy.tunnels().len(), tunnels, "{entry}");
    }
}

#[tokio::test]
async fn a_private_ca_is_needed_and_read_however_it_was_saved() {
    let (github, other) =
        (Github::with(Options::ghes("3.16.0")).await, Github::with(Options::ghes("3.16.0")).await);
    let (credential, api) = (token(&github.admin_token()), format!(" {}/\n", github.api_url()));
    let list = async |ca_pem| {
        through(&api, &credential, Network { ca_pem, ..Network::default() }).await?.runners().await
    };
    let (pem, wrong) = (github.ca_pem().unwrap(), other.ca_pem().unwrap());
    for saved in [
        format!("\u{feff}{}", pem.replace('\n', "\r\n")),
        pem.replace('\n', "\\n"),
        format!("{wrong}# ours\n{pem}"),
    ] {
        assert_eq!(list(Some(saved)).await, Ok(Vec::new()));
    }
    assert_problem(list(None).await, Reason::CertificateInvalid, "githubServerTLS");
    assert_problem(list(Some(wrong)).await, Reason::CertificateInvalid, "githubServerTLS");
    assert_problem(list(Some("not a certificate".into())).await, Reason::CertificateInvalid, "PEM");
}

#[tokio::test]
async fn a_password_in_a_url_is_never_shown() {
    let github = Github::with(Options::ghes("3.16.0")).await;
    let (proxy, credential) = (Proxy::start(&github, Some("me:right")).await, token("t"));
    let via = |url: String| Network { https_proxy: Some(url.into()), ..Network::default() };
    let refused = through(
        &github.api_url(),
        &credential,
        via(format!("http://me:hunter2@{}", proxy.address())),
    )
    .await;
    let errors = [
        (refused.unwrap().runners().await.unwrap_err(), "proxy authorization required"),
        (
            through(&github.api_url(), &credential, via("ftp://me:hunter2@proxy".into()))
                .await
                .unwrap_err(),
            "write it like",
        ),
        (
            through("https://me:hunter2@ghes.test", &credential, Network::default())
                .await
                .unwrap_err(),
            "write it like",
        ),
    ];
    for (error, cause) in errors {
        assert!(
            error.to_string().contains(cause) && !format!("{error:?}").contains("hunter2"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_call_that_gets_no_reply_ends() {
    let github = Github::start().await;
    github.fail("GET", "", 1, Fault::Delay(Duration::from_hours(1)));
    let outcome = admin(&github, "acme").await.runners().await;
    assert!(
        matches!(&outcome, Err(Error::Retry(cause)) if cause.contains("no reply within")),
        "{outcome:?}"
    );
}
