use base64::{Engine, prelude::BASE64_STANDARD};
use startline_github_double::{ALL_PERMISSIONS, Github};

use crate::{connect, read, token};

const ID: &str = "github_app_id";
const KEY: &str = "github_app_private_key";
const INSTALLATION: &str = "github_app_installation_id";

#[tokio::test]
async fn a_token_works_however_it_was_saved() {
    let github = Github::start().await;
    let clean = github.admin_token();
    for saved in [format!("{clean}\n"), format!("\u{feff} {clean}\r\n"), format!("\"{clean}\"")] {
        assert_eq!(token(&saved).fingerprint(), token(&clean).fingerprint());
        assert_eq!(
            connect(&github, "acme", &token(&saved)).await.unwrap().runner_group("Default").await,
            Ok(1)
        );
    }
}

#[tokio::test]
async fn an_app_works_however_its_key_and_id_were_saved() {
    let github = Github::start().await;
    let app = github.add_app(ALL_PERMISSIONS);
    let installation = format!("{}\n", github.install(&app, "acme"));
    let keys = [&app.pem, &app.pkcs8_pem].into_iter().flat_map(|pem| {
        let breaks = ["\n", "\r\n", "\\n", "\\r\\n", " ", "\n    "]
            .map(|between| pem.replace('\n', between));
        breaks.into_iter().chain([format!("\u{feff}{pem}"), BASE64_STANDARD.encode(pem)])
    });
    let ids = [app.id.to_string(), format!("\"{}\"\n", app.id), app.client_id.clone()];
    let installations = ["", installation.as_str()];
    for ((key, id), installation) in keys.zip(ids.iter().cycle()).zip(installations.iter().cycle())
    {
        let credential = read(&[(ID, id), (KEY, &key), (INSTALLATION, installation)]).unwrap();
        assert_eq!(
            connect(&github, "acme", &credential).await.unwrap().runner_group("Default").await,
            Ok(1)
        );
    }
}

#[test]
fn a_token_beside_empty_app_keys_is_used() {
    let beside = read(&[("github_token", "t"), (ID, ""), (KEY, "\n"), (INSTALLATION, "")]).unwrap();
    assert_eq!(beside.fingerprint(), token("t").fingerprint());
    assert_ne!(beside.fingerprint(), token("u").fingerprint());
}

#[tokio::test]
async fn what_is_wrong_is_named_and_never_shown() {
    let pem = Github::start().await.add_app(&[]).pem;
    let cut: String =
        pem.lines().enumerate().filter(|(line, _)| *line != 5).map(|(_, text)| text).collect();
    let huge = "hunter2".repeat(10_000);
    let cases: [(&[(&str, &str)], &str); 11] = [
        (&[], "set github_token"),
        (&[(ID, "1")], "github_app_private_key is missing"),
        (&[(KEY, &pem)], "github_app_id is missing"),
        (&[(INSTALLATION, "1")], "github_app_id is missing"),
        (&[("github_token", "hunter2"), (ID, "1"), (KEY, &pem)], "both"),
        (&[("github_token", "Bearer hunter2")], "github_token has spaces"),
        (&[("github_token", &huge)], "github_token is over"),
        (&[(ID, "1.234567e+06"), (KEY, &pem)], "quote it"),
        (&[(ID, "1"), (KEY, &pem), (INSTALLATION, "hunter2")], "github_app_installation_id is not"),
        (&[(ID, "1"), (KEY, "hunter2")], "github_app_private_key is not"),
        (&[(ID, "1"), (KEY, &cut)], "github_app_private_key is not"),
    ];
    for (keys, expected) in cases {
        let error = read(keys).unwrap_err().to_string();
        assert!(
            error.contains(expected) && !error.contains("hunter2") && !error.contains("MII"),
            "{error}"
        );
    }
    assert!(!format!("{:?}", token("hunter2")).contains("hunter2"));
}
