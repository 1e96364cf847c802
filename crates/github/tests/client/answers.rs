//! Every class of answer to every call, and lists with an odd item.

use startline_github::{
    Client, Error,
    routes::{self, HookRef},
};
use startline_github_double::{ALL_PERMISSIONS, Fate, Fault, Github, Hook, JobSpec};
use startline_model::{
    Reason, Scope,
    calls::{Answer, ApiCall, Reaction},
};

use crate::{admin, app_key, connect, labels};

const CALLS: [&str; 5] = ["group", "list", "look up", "register", "deregister"];

async fn make(call: &str, client: &Client) -> Result<(), Error> {
    match call {
        "group" => client.runner_group("").await.map(drop),
        "list" => client.runners().await.map(drop),
        "look up" => client.runner("runner", Some(1)).await.map(drop),
        "register" => client.register("runner", 1, &labels()).await.map(drop),
        _ => client.deregister("runner", Some(1)).await.map(drop),
    }
}

fn remedy(outcome: Result<(), Error>) -> &'static str {
    match outcome {
        Ok(()) => "none",
        Err(Error::Retry(_)) => "retry",
        Err(Error::WaitUntil(_)) => "wait",
        Err(Error::NeedsOperator(problem)) => problem.reason.as_str(),
    }
}

fn always(github: &Github, fault: &Fault) {
    let fault = fault.clone();
    github.clear_faults();
    github.on_call(move |_| Some(fault.clone()));
}

#[tokio::test]
async fn each_class_of_answer_to_each_call_has_its_remedy() {
    let github = Github::start().await;
    let away = Fault::Redirect { status: 307, location: "http://127.0.0.1:1/".into() };
    for (fault, expected) in [
        (Fault::Status(401), Reason::CredentialRejected.as_str()),
        (Fault::Status(403), Reason::PermissionDenied.as_str()),
        (Fault::Status(451), Reason::PermissionDenied.as_str()),
        (Fault::Status(404), Reason::ScopeNotFound.as_str()),
        (Fault::Status(410), Reason::ScopeNotFound.as_str()),
        (away, Reason::ScopeNotFound.as_str()),
        (Fault::Status(422), Reason::InvalidSpec.as_str()),
        (Fault::RateLimited { status: 403, retry_after: None }, "wait"),
        (Fault::RateLimited { status: 429, retry_after: Some(9) }, "wait"),
        (Fault::Status(500), "retry"),
        (Fault::Status(503), "retry"),
        (Fault::DropReply, "retry"),
        (Fault::Garbage, "retry"),
    ] {
        always(&github, &fault);
        for call in CALLS {
            let expected = match (call, &fault) {
                ("register", Fault::Status(422)) => Reason::RegistrationRefused.as_str(),
                // This is how GitHub says that the runner is busy.
                ("deregister", Fault::Status(422)) => "none",
                _ => expected,
            };
            let outcome = make(call, &admin(&github, "acme").await).await;
            assert_eq!(remedy(outcome), expected, "{call}, {fault:?}");
        }
    }
}

#[tokio::test]
async fn the_table_of_calls_says_what_the_client_does() {
    use ApiCall::{Deregister, FindGroup, ListRunners, LookUp, Register};
    let github = Github::start().await;
    let away = Fault::Redirect { status: 307, location: "http://127.0.0.1:1/".into() };
    for (answer, fault) in [
        (Answer::Denied, Fault::Status(403)),
        (Answer::Invalid, Fault::Status(422)),
        (Answer::Quota, Fault::RateLimited { status: 429, retry_after: Some(9) }),
        (Answer::ServerError, Fault::Status(500)),
        (Answer::Redirect, away),
        (Answer::Gone, Fault::Status(404)),
    ] {
        always(&github, &fault);
        for (name, call) in
            CALLS.into_iter().zip([FindGroup, ListRunners, LookUp, Register, Deregister])
        {
            let reaction = match make(name, &admin(&github, "acme").await).await {
                Ok(()) => Reaction::Accept,
                Err(Error::Retry(_)) => Reaction::Retry,
                Err(Error::WaitUntil(_)) => Reaction::Wait,
                Err(Error::NeedsOperator(_)) => Reaction::Name,
            };
            assert_eq!(reaction, call.reaction(answer), "{call:?}, {answer:?}");
        }
    }
}

#[tokio::test]
async fn each_class_of_answer_to_an_apps_request_for_a_token_has_its_remedy() {
    let github = Github::start().await;
    let app = github.add_app(ALL_PERMISSIONS);
    github.install(&app, "acme");
    let away = Fault::Redirect { status: 307, location: "http://127.0.0.1:1/".into() };
    for (fault, expected) in [
        (Fault::Status(401), "CredentialRejected"),
        (Fault::Status(403), "PermissionDenied"),
        (Fault::Status(422), "PermissionDenied"),
        (Fault::Status(404), "AppNotInstalled"),
        (Fault::Status(410), "AppNotInstalled"),
        (away, "ScopeNotFound"),
        (Fault::RateLimited { status: 429, retry_after: Some(9) }, "wait"),
        (Fault::Status(502), "retry"),
        (Fault::Garbage, "retry"),
    ] {
        github.clear_faults();
        let client = connect(&github, "acme", &app_key(&app)).await.unwrap();
        always(&github, &fault);
        assert_eq!(remedy(make("list", &client).await), expected, "{fault:?}");
    }
}

fn rewrite_next(github: &Github, from: &str, to: &str) {
    github.fail("GET", "", 1, Fault::Rewrite { from: from.into(), to: to.into() });
}

#[tokio::test]
async fn a_runner_with_an_odd_field_is_still_listed_and_not_as_offline() {
    let github = Github::start().await;
    let client = admin(&github, "acme").await;
    ["first", "second"].iter().for_each(|name| drop(github.add_runner("acme", name, &["linux"])));
    for (from, to) in [
        (r#""busy":false"#, r#""busy":null"#),
        (r#""name":"first""#, r#""name":"\ud83d""#),
        (r#""name":"first""#, r#""name":1e999"#),
        (r#""runners":["#, r#""runners":[null,"#),
        (r#""status":"offline""#, r#""status":{}"#),
    ] {
        rewrite_next(&github, from, to);
        let listed = client.runners().await.unwrap();
        assert_eq!((listed.len(), listed[0].online), (2, from.contains("status")), "{to}");
    }
}

#[tokio::test]
async fn an_item_that_cannot_be_read_fails_no_list() {
    let github = Github::start().await;
    github.set_fate(Fate::Fail(502));
    let (client, acme) = (admin(&github, "acme").await, Scope::Organization("acme".into()));
    let hook = github.add_hook(Hook::new("acme", "http://127.0.0.1:1/", "secret"));
    let run = github.start_run("acme/api");
    github.add_job(run, JobSpec::new(&["linux"]));
    for odd in ["[null,", r#"[{"id":-1},"#, "[[],"] {
        macro_rules! list {
            ($route:expr) => {{
                rewrite_next(&github, "[", odd);
                client.get(&$route).await.unwrap().visible().unwrap().unwrap()
            }};
        }
        let lengths = [
            list!(routes::runs("acme/api", "queued")).items.len(),
            list!(routes::latest_jobs("acme/api", run)).items.len(),
            list!(routes::repositories("acme", 1)).len(),
            list!(routes::hooks(&acme)).len(),
            list!(routes::deliveries(&HookRef::Account(acme.clone(), hook), None)).len(),
        ];
        assert_eq!(lengths, [1; 5], "{odd}");
    }
}
