//! The double keeps to GitHub's schemas and to the behaviour that other tests rely on.

use std::time::Duration;

use jiff::SignedDuration;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use reqwest::{Method, header::HeaderMap};
use serde_json::{Value, json};
use startline_github_double::{
    ALL_PERMISSIONS, App, Fate, Github, Group, Hook, JobSpec, Limits, Refused, RunnerState,
    Schemas, Status, sign,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

struct Api {
    url: String,
    token: String,
    http: reqwest::Client,
}

impl Api {
    fn new(github: &Github, token: &str) -> Self {
        let http = reqwest::Client::builder()
            .user_agent("test")
            .no_proxy()
            .tls_certs_only([])
            .build()
            .unwrap();
        Self { url: github.api_url(), token: token.into(), http }
    }

    async fn send(
        &self,
        method: &str,
        path: &str,
        body: &Value,
        etag: &str,
    ) -> (u16, HeaderMap, Value) {
        let request = self
            .http
            .request(Method::from_bytes(method.as_bytes()).unwrap(), format!("{}{path}", self.url));
        let reply = request
            .bearer_auth(&self.token)
            .header("if-none-match", etag)
            .json(body)
            .send()
            .await
            .unwrap();
        (reply.status().as_u16(), reply.headers().clone(), reply.json().await.unwrap_or_default())
    }

    async fn status(&self, path: &str) -> u16 {
        self.send("GET", path, &Value::Null, "").await.0
    }

    async fn register(&self, scope: &str, name: &str, group: u64) -> (u16, HeaderMap, Value) {
        let body = json!({"name": name, "runner_group_id": group, "labels": ["linux"]});
        self.send("POST", &format!("{scope}/actions/runners/generate-jitconfig"), &body, "").await
    }

    async fn conforms(&self, schemas: &mut Schemas, method: &str, path: &str, expected: u16) {
        let body = json!({"name": "r", "runner_group_id": 1, "labels": ["linux"]});
        let (status, _, reply) = self.send(method, path, &body, "").await;
        assert_eq!(status, expected, "{method} {path}: {reply}");
        assert_ne!(reply, json!([]), "{path} is empty, which any schema allows");
        schemas
            .check_reply(method, path, status, &reply)
            .unwrap_or_else(|error| panic!("{method} {path}: {error}"));
    }
}

fn jwt(app: &App, issued: i64, expires: i64) -> String {
    let now = jiff::Timestamp::now().as_second();
    let claims = json!({"iss": app.client_id, "iat": now + issued, "exp": now + expires});
    let key = EncodingKey::from_rsa_pem(app.pem.as_bytes()).unwrap();
    jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &key).unwrap()
}

#[tokio::test]
async fn replies_fit_githubs_schemas() {
    let Some(mut schemas) = Schemas::load() else { return };
    let github = Github::start().await;
    github.add_enterprise("big", &["acme"]);
    github.set_fate(Fate::Fail(502));
    let app = github.add_app(ALL_PERMISSIONS);
    let installation = github.install(&app, "acme");
    github.add_hook(Hook::of_app(&app, "http://127.0.0.1:9/", "s"));
    let hooks = ["acme", "acme/api"]
        .map(|scope| github.add_hook(Hook::new(scope, "http://127.0.0.1:9/", "s")));
    let job = github.job(github.queue("acme/api", &["linux"]));
    let delivery =
        |hook| github.deliveries().into_iter().find(|it| it.event.hook == hook).unwrap().id;

    let api = Api::new(&github, &github.admin_token());
    let mut reads: Vec<String> = ["/meta", "/rate_limit"].map(Into::into).into();
    for scope in ["/repos/acme/api", "/orgs/acme", "/enterprises/big"] {
        for status in [201, 409] {
            api.conforms(
                &mut schemas,
                "POST",
                &format!("{scope}/actions/runners/generate-jitconfig"),
                status,
            )
            .await;
        }
        let runner = github.runners().pop().unwrap().id;
        reads.extend([
            format!("{scope}/actions/runners"),
            format!("{scope}/actions/runners/{runner}"),
        ]);
    }
    reads.extend(
        ["/orgs/acme", "/enterprises/big"].map(|scope| format!("{scope}/actions/runner-groups")),
    );
    let (id, run) = (job.id, job.run);
    let routes = [
        format!("jobs/{id}"),
        "runs".into(),
        format!("runs/{run}"),
        format!("runs/{run}/jobs"),
        format!("runs/{run}/attempts/1/jobs"),
    ];
    reads.extend(routes.map(|route| format!("/repos/acme/api/actions/{route}")));
    for (scope, hook) in ["/orgs/acme", "/repos/acme/api"].into_iter().zip(hooks) {
        let log = format!("{scope}/hooks/{hook}/deliveries");
        api.conforms(&mut schemas, "POST", &format!("{log}/{}/attempts", delivery(hook)), 202)
            .await;
        reads.extend([format!("{scope}/hooks"), format!("{log}/{}", delivery(hook)), log]);
    }
    for path in reads {
        api.conforms(&mut schemas, "GET", &path, 200).await;
    }

    let api = Api::new(&github, &jwt(&app, -60, 540));
    for path in [
        "/app",
        "/app/installations",
        "/app/hook/config",
        "/app/hook/deliveries",
        "/orgs/acme/installation",
    ] {
        api.conforms(&mut schemas, "GET", path, 200).await;
    }
    let mint = format!("/app/installations/{installation}/access_tokens");
    api.conforms(&mut schemas, "POST", &mint, 201).await;
    let token = api.send("POST", &mint, &json!({}), "").await.2["token"].take();
    Api::new(&github, token.as_str().unwrap())
        .conforms(&mut schemas, "GET", "/installation/repositories", 200)
        .await;

    assert!(
        schemas.check_reply("GET", "/orgs/acme/actions/runners/1", 200, &json!({"id": 1})).is_err()
    );
}

#[tokio::test]
async fn events_fit_githubs_schemas() {
    let Some(mut schemas) = Schemas::load() else { return };
    let github = Github::start().await;
    github.add_enterprise("big", &["acme"]);
    github.set_fate(Fate::Lose);
    let app = github.add_app(ALL_PERMISSIONS);
    github.install(&app, "acme");
    github.ping(github.add_hook(Hook::of_app(&app, "http://127.0.0.1:9/", "s")));
    let _runner = github.connect(&github.add_runner("acme", "r", &["linux"])).unwrap();
    let gated = github.queue_job("acme/api", JobSpec::new(&["linux"]).gated());
    github.approve(gated);
    github.finish(gated);
    github.queue_job("acme/api", JobSpec::new(&[]).skipped());
    github.cancel(github.queue("acme/api", &["linux"]));

    let events = github.events();
    let actions: Vec<_> = events.iter().map(|event| event.action).collect();
    assert_eq!(
        actions,
        [
            "",
            "queued",
            "waiting",
            "queued",
            "in_progress",
            "completed",
            "completed",
            "queued",
            "completed"
        ]
    );
    for event in &events {
        schemas
            .check_event(event.name, &event.payload())
            .unwrap_or_else(|error| panic!("{}: {error}", event.action));
    }
    let mut broken = events[1].payload();
    broken["workflow_job"]["labels"] = json!("linux");
    assert!(schemas.check_event("workflow_job", &broken).is_err());
}

#[tokio::test]
async fn a_delivery_is_a_signed_form_and_its_reply_is_logged() {
    let vector = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
    assert_eq!(sign("It's a Secret to Everybody", b"Hello, World!"), vector);

    let (github, listener) =
        (Github::start().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    github.add_hook(Hook::new(
        "acme",
        &format!("http://{}/", listener.local_addr().unwrap()),
        "secret",
    ));
    github.queue("acme/api", &["linux"]);
    let body = form_urlencoded::Serializer::new(String::new())
        .append_pair("payload", &github.events()[0].body)
        .finish();
    let (mut socket, mut request) = (listener.accept().await.unwrap().0, Vec::new());
    while !request.ends_with(body.as_bytes()) {
        assert_ne!(socket.read_buf(&mut request).await.unwrap(), 0);
    }
    assert!(
        String::from_utf8(request)
            .unwrap()
            .contains(&format!("x-hub-signature-256: {}", sign("secret", body.as_bytes())))
    );
    socket.write_all(b"HTTP/1.1 503 No\r\ncontent-length: 4\r\n\r\naway").await.unwrap();
    github.delivered().await;
    let delivery = &github.deliveries()[0];
    assert_eq!((delivery.status, delivery.reply.as_str()), (503, "away"));
    assert_ne!(delivery.id as f64 as u64, delivery.id);
}

#[tokio::test]
async fn a_job_needs_a_runner_whose_labels_scope_and_group_cover_it() {
    let github = Github::start().await;
    let api = Api::new(&github, &github.admin_token());
    github.add_repo("acme/web");
    let group = github.add_group("acme", Group::new("web only").only(&["acme/web"]));
    let config = api.register("/orgs/acme", "r", group).await.2["encoded_jit_config"].take();
    assert!(config.as_str().unwrap().len() > 4096);
    let runner = github.connect(config.as_str().unwrap()).unwrap();
    assert_eq!(github.connect(config.as_str().unwrap()).err(), Some(Refused::AlreadyUsed));

    github.queue("acme/api", &["linux"]);
    github.queue("other/web", &["linux"]);
    github.queue("acme/web", &["linux", "self-hosted"]);
    github.queue("acme/web", &[]);
    github.queue_job("acme/web", JobSpec::new(&["linux"]).in_group("Default"));
    github.queue_job("acme/web", JobSpec::new(&["linux"]).gated());
    assert_eq!(runner.state(), RunnerState::Idle);

    let job =
        github.queue_job("acme/web", JobSpec::new(&["LINUX"]).lasting(Duration::from_millis(10)));
    assert_eq!((runner.next_job().await, runner.ended().await), (Some(job), RunnerState::Done));
    assert!(github.runners().is_empty());
}

#[tokio::test]
async fn max_parallel_holds_jobs_that_read_as_queued_and_a_dead_runner_stays_busy() {
    let github = Github::start().await;
    let [first, second] = ["a", "b"]
        .map(|name| github.connect(&github.add_runner("acme", name, &["linux"])).unwrap());
    let run = github.start_run("acme/api");
    github.set_max_parallel(run, Some(1));
    let jobs = [(); 2].map(|()| github.add_job(run, JobSpec::new(&["linux"])));
    assert_eq!(
        (first.state(), github.job(jobs[1]).status),
        (RunnerState::Busy(jobs[0]), Status::Queued)
    );

    drop(first);
    let dead = github.runner("a").unwrap();
    assert!(github.job(jobs[0]).killed && !dead.online && dead.job.is_some());
    github.conclude(jobs[0], "failure");
    assert_eq!(second.state(), RunnerState::Busy(jobs[1]));
    github.finish(jobs[1]);
    let again = github.job(github.rerun_failed(run)[0]);
    assert!(again.attempt == 2 && again.run == run && !jobs.contains(&again.id));
}

#[tokio::test]
async fn a_runner_whose_busy_flag_lags_can_be_deleted_and_loses_its_job() {
    let github = Github::start().await;
    let api = Api::new(&github, &github.admin_token());
    let runner = github.connect(&github.add_runner("acme", "r", &["linux"])).unwrap();
    let path = format!("/orgs/acme/actions/runners/{}", runner.runner().id);
    let job = github.queue("acme/api", &["linux"]);
    assert_eq!(api.send("GET", &path, &Value::Null, "").await.2["busy"], true);
    assert_eq!(api.send("DELETE", &path, &Value::Null, "").await.0, 422);

    github.set_quirks(|quirks| quirks.busy_lags = Duration::from_mins(1));

    assert_eq!(api.send("GET", &path, &Value::Null, "").await.2["busy"], false);
    assert_eq!(api.send("DELETE", &path, &Value::Null, "").await.0, 204);
    let job = github.job(job);
    assert!(job.lost_its_registration && job.conclusion == Some("cancelled"));
}

#[tokio::test]
async fn the_job_service_serves_only_a_runner_that_has_logged_in() {
    use base64::{Engine, prelude::BASE64_STANDARD};
    let github = Github::start().await;
    let decode = |text: &str| {
        serde_json::from_slice::<Value>(&BASE64_STANDARD.decode(text).unwrap()).unwrap()
    };
    let settings =
        decode(decode(&github.add_runner("acme", "r", &["linux"]))[".runner"].as_str().unwrap());
    let (http, base) = (Api::new(&github, "").http, settings["ServerUrl"].as_str().unwrap());
    let post = async |call: &str, body: &'static str| {
        http.post(format!("{base}{call}")).body(body).send().await.unwrap().status()
    };

    assert_eq!(post("token", "client_assertion=a.b.c").await, 400);
    assert_eq!(post("session", "{}").await, 401);
    assert!(!github.runner("r").unwrap().online);
}

#[tokio::test]
async fn credentials_are_verified() {
    let github = Github::start().await;
    let (app, stranger) = (github.add_app(&["actions:read"]), github.add_app(&[]));
    let mut forged = stranger;
    forged.client_id.clone_from(&app.client_id);
    for bad in [
        jwt(&forged, -60, 540),
        jwt(&app, -60, 700),
        jwt(&app, -60, -1),
        jwt(&app, 60, 540),
        "ghp_x".into(),
    ] {
        assert_eq!(Api::new(&github, &bad).status("/app").await, 401);
    }
    let mint = format!("/app/installations/{}/access_tokens", github.install(&app, "acme"));
    let minted =
        Api::new(&github, &jwt(&app, -60, 540)).send("POST", &mint, &json!({}), "").await.2;
    let api = Api::new(&github, minted["token"].as_str().unwrap());
    github.add_repo("other/web");
    assert_eq!(api.status("/repos/acme/api/actions/runs").await, 200);
    assert_eq!(api.status("/orgs/acme/actions/runners").await, 403);
    assert_eq!(api.status("/repos/other/web/actions/runs").await, 404);
    github.set_clock_offset(SignedDuration::from_mins(61));
    assert_eq!(api.status("/repos/acme/api/actions/runs").await, 401);
}

#[tokio::test]
async fn limits_are_enforced_and_a_304_is_free() {
    let github = Github::start().await;
    let (api, path) = (Api::new(&github, &github.admin_token()), "/orgs/acme/actions/runners");
    github.set_limits(Limits { primary: Some(2), ..Limits::default() });
    let etag = api.send("GET", path, &Value::Null, "").await.1["etag"].to_str().unwrap().to_owned();
    let (status, headers, _) = api.send("GET", path, &Value::Null, &etag).await;
    assert_eq!((status, headers["x-ratelimit-remaining"].to_str().unwrap()), (304, "1"));
    assert_eq!([api.status(path).await, api.status(path).await], [200, 403]);

    github.set_limits(Limits { points_per_minute: Some(10), status: 429, ..Limits::default() });
    for name in ["a", "b"] {
        assert_eq!(api.register("/orgs/acme", name, 1).await.0, 201);
    }
    let (status, headers, _) = api.register("/orgs/acme", "c", 1).await;
    assert!(status == 429 && headers.contains_key("retry-after"));

    github.set_limits(Limits::off());
    let (status, headers, _) = api.register("/orgs/acme", "c", 1).await;
    assert!(status == 201 && !headers.contains_key("x-ratelimit-limit"));
}
