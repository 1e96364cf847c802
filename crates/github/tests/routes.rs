//! The typed routes against GitHub's double.

use startline_github::{
    Client, Clients, Credential, Error, Network, convert_manifest,
    routes::{self, Content, HookRef},
};
use startline_github_double::{ALL_PERMISSIONS, Fate, Fault, Github, Hook};
use startline_model::Scope;

const HOOK_URL: &str = "http://127.0.0.1:1/";

async fn connect(github: &Github, keys: &[(&str, &str)]) -> Client {
    let keys = keys.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    let credential = Credential::from_secret(&keys).unwrap();
    let url = "https://github.com/acme".parse().unwrap();
    Clients::default().get(&github.api_url(), &url, &credential, &Network::default()).await.unwrap()
}

async fn admin(github: &Github) -> Client {
    connect(github, &[("github_token", &github.admin_token())]).await
}

#[tokio::test]
async fn a_conditional_request_is_modified_not_modified_hidden_or_an_error() {
    let github = Github::start().await;
    let (client, job) = (admin(&github).await, github.queue("acme/api", &["linux"]));
    let queued = || routes::runs("acme/api", "queued");

    let first = client.get(&queued()).await.unwrap();
    let Ok(Content::Modified(runs)) = first.content() else { panic!("{}", first.summary()) };
    assert_eq!(runs.items[0].id, github.job(job).run);
    let again = client.get(&queued().if_none_match(first.etag())).await.unwrap();
    assert!(matches!(again.content(), Ok(Content::NotModified)));
    let missing = client.get(&routes::runs("acme/missing", "queued")).await.unwrap();
    assert!(matches!(missing.content(), Ok(Content::Hidden)));

    github.fail("GET", "/runs", 1, Fault::Status(409));
    let odd = client.get(&queued()).await.unwrap();
    assert!(matches!((odd.content(), odd.ok()), (Err(Error::Retry(_)), Ok(None))));
}

#[tokio::test]
async fn an_apps_delivery_log_is_paged_as_the_app() {
    let github = Github::start().await;
    let app = github.add_app(ALL_PERMISSIONS);
    github.install(&app, "acme");
    github.set_fate(Fate::Fail(502));
    github.add_hook(Hook::of_app(&app, HOOK_URL, "secret"));
    let jobs: Vec<_> = (0..120).map(|_| github.queue("acme/api", &["linux"])).collect();
    github.delivered().await;
    let keys = [("github_app_id", &*app.id.to_string()), ("github_app_private_key", &app.pem)];
    let client = connect(&github, &keys).await;

    let top = client.get(&routes::deliveries(&HookRef::App, None)).await.unwrap();
    let stored = routes::deliveries(&HookRef::App, top.cursor().as_deref());
    for route in [top.next().unwrap(), stored] {
        let rest = client.get(&route).await.unwrap().visible().unwrap().unwrap();
        assert_eq!(rest.iter().filter(|entry| entry.event == "workflow_job").count(), 20);
    }
    let newest = top.visible().unwrap().unwrap()[0].id;
    let detail = client.get(&routes::delivery(&HookRef::App, newest)).await.unwrap();
    let payload = detail.visible().unwrap().unwrap().request.payload.unwrap();
    assert!(jobs.contains(&payload["workflow_job"]["id"].as_u64().unwrap()));
}

#[tokio::test]
async fn a_hook_names_its_url_and_events() {
    let github = Github::start().await;
    github.set_fate(Fate::Lose);
    let id = github.add_hook(Hook::new("acme", HOOK_URL, "secret"));
    let route = routes::hooks(&Scope::Organization("acme".into()));
    let hook = admin(&github).await.get(&route).await.unwrap().ok().unwrap().unwrap().remove(0);
    assert!(hook.id == id && hook.active && hook.events.has_workflow_job());
    assert_eq!(hook.config.unwrap().url.unwrap(), HOOK_URL);
}

#[tokio::test]
async fn a_failed_manifest_conversion_does_not_quote_its_code() {
    let github = Github::start().await;
    let url = format!("http://{}/acme", github.address()).parse().unwrap();
    for fault in [Fault::Status(404), Fault::DropReply] {
        github.fail("POST", "/conversions", 1, fault);
        let cause = convert_manifest(&reqwest::Client::new(), &url, "hunter2").await.err().unwrap();
        assert!(!cause.contains("hunter2"), "{cause}");
    }
}
