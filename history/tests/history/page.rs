//! The page in a real Chromium. The pictures that it takes stay in `target/screenshots/`.

use std::fs;

use serde_json::json;
use startline_github_double::JobSpec;
use startline_harness::{Browser, Database, History, World, http_client, repository};

use crate::{assert_says, company, ended_job, install};

const HOSTILE: &str =
    r#"<img src=x onerror="document.title='run'">"'&</td><script>document.title='run'</script>"#;

async fn take_picture(browser: &mut Browser, name: &str) {
    let folder = repository().join("target/screenshots");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(format!("{name}.png")), browser.screenshot().await).unwrap();
}

#[tokio::test]
async fn now_follows_the_jobs_by_itself_and_says_when_it_cannot() {
    let (world, database) = (World::setup().with_history().start().await, Database::sqlite());
    let history = History::start(&world.install, &database).await;
    let Some(mut browser) = Browser::open(&history.url).await else { return };
    browser.has_screen((1280, 860), "light").await;
    assert_says(&browser.sees("No set yet").await, &["No job waits"]);
    browser.evaluate("window.isSamePage = true").await;

    world.add_set("linux", json!({"maxRunners": 2})).await;
    world.add_set("arm64", json!({"minRunners": 1})).await;
    world.apply_set("windows", json!({"githubConfigSecret": "absent"})).await;
    let queue =
        |name: &str| world.github.queue_job("acme/api", JobSpec::new(&["linux"]).named(name));
    let running = [queue("build"), queue("lint")];
    world.all_running(&running).await;
    let waiting = queue("test (1/4)");
    browser
        .holds("document.querySelector('section:last-of-type').innerText.includes('AtMaxRunners')")
        .await;
    assert_says(&browser.sees("2 of 2").await, &["test (1/4)", "maxRunners is 2", "SecretMissing"]);
    take_picture(&mut browser, "now").await;
    browser.has_screen((360, 1100), "dark").await;
    take_picture(&mut browser, "now-narrow").await;

    browser.evaluate("document.querySelector('tbody a').focus()").await;
    let focused = browser.evaluate("document.activeElement.href").await;
    world.finish(&running);
    world.running(waiting).await;
    browser.sees("No job waits").await;
    assert_eq!(browser.evaluate("window.isSamePage && document.activeElement.href").await, focused);
    history.kill();
    browser.sees("does not answer, so this is out of date").await;
}

#[tokio::test]
async fn every_page_fits_every_screen_in_both_themes_with_nothing_from_outside() {
    let database = Database::sqlite();
    startline_samples::fill(&database.url(), &company(), 12_000, 14).await.unwrap();
    let history = History::start(&install(json!({})).await, &database).await;
    let starved = history.json("/api/jobs?cause=oom").await["jobs"][0]["jobId"].take();
    let Some(mut browser) = Browser::open(&history.url).await else { return };
    let charts = [
        "p95",
        "Most at once",
        "Cap",
        "Node reclaimed",
        "Cost by repository",
        "sample/web",
        "Idle",
        "never used over",
    ];
    for (name, path, parts) in [
        ("trends", "/trends", &charts[..]),
        ("jobs", "/jobs?result=failure", &["sample jobs, which are made up", "Older"]),
        (
            "job",
            &format!("/jobs/github.com/{starved}"),
            &["ran out of memory at its limit of 8 GiB", "Waited for a node"],
        ),
        ("empty", "/jobs?q=nothing-like-it", &["No job matches"]),
        ("wrong", "/trends?since=soon", &["\"soon\" is not a time; write an age"]),
        ("before", "/trends?since=30d&by=set", &["Not recorded", "apps/large"]),
        ("missing", "/jobs/github.com/5", &["No such job"]),
        ("now", "/", &["Waiting"]),
    ] {
        for (screen, scheme, page) in [
            ((1280, 1000), "light", "rgb(246, 247, 249)"),
            ((1280, 1700), "dark", "rgb(14, 17, 22)"),
            ((360, 1900), "light", "rgb(246, 247, 249)"),
        ] {
            browser.has_screen(screen, scheme).await;
            browser.visits(&format!("{}{path}", history.url)).await;
            assert_says(&browser.sees(parts[0]).await, parts);
            let look = "[getComputedStyle(document.body).backgroundColor, document.documentElement.scrollWidth <= innerWidth,
                performance.getEntriesByType('resource').every(it => it.name.startsWith(location.origin))].join()";
            assert_eq!(
                browser.evaluate(look).await,
                format!("{page},true,true"),
                "{path} at {screen:?}"
            );
            take_picture(&mut browser, &format!("{name}-{}-{scheme}", screen.0)).await;
        }
    }
}

#[tokio::test]
async fn a_job_is_found_and_opened_with_the_keyboard_alone() {
    let (install, database) = (install(json!({})).await, Database::sqlite());
    let history = History::start(&install, &database).await;
    let Some(mut browser) = Browser::open(&format!("{}/jobs", history.url)).await else { return };
    browser.sees("No job has ended yet").await;
    let mut lost = ended_job(&install, 1, json!({"name": "unit"}));
    lost["spec"]["pod"]["cause"] = json!("NodeLost");
    lost["spec"]["completed"]["conclusion"] = json!("failure");
    lost["spec"]["rerun"] = json!({"state": "Started", "message": "it was run again, in attempt 2", "at": "2030-01-01T00:00:00Z"});
    for target in [
        lost,
        ended_job(&install, 2, json!({"name": "unit"})),
        ended_job(&install, 3, json!({"name": "lint"})),
    ] {
        install.apply(&target).await;
    }
    history.has_jobs(3).await;

    browser.holds("document.readyState == 'complete'").await;
    for key in ["/", "u", "n", "i", "Enter"] {
        browser.hits(key).await;
    }
    browser.holds("location.search == '?q=uni' && document.readyState == 'complete'").await;
    assert!(!browser.sees("Node lost").await.contains("lint"));
    let mut stops = Vec::new();
    while browser.evaluate("document.activeElement.pathname").await != "/jobs/github.com/1" {
        browser.hits("Tab").await;
        stops.push(browser.evaluate("getComputedStyle(document.activeElement).outlineStyle").await);
        assert!(stops.len() < 30 && stops.iter().all(|outline| outline == "solid"), "{stops:?}");
    }
    browser.hits("Enter").await;
    assert_says(
        &browser.sees("Timeline").await,
        &["Its node a was lost", "It was run again, in attempt 2.", "Try 2"],
    );
    let link = browser.evaluate("document.querySelector('a.button').href").await;
    assert_eq!(link, "https://github.com/acme/api/actions/runs/7/job/1");

    browser.has_screen((1280, 800), "light").await;
    browser.holds("document.readyState == 'complete'").await;
    browser.evaluate("document.getElementById('theme').focus()").await;
    browser.hits("Enter").await;
    browser.visits(&history.url).await;
    browser.holds("getComputedStyle(document.body).backgroundColor == 'rgb(14, 17, 22)'").await;
}

#[tokio::test]
async fn names_stay_text_on_every_page() {
    let (install, database) = (install(json!({})).await, Database::sqlite());
    let history = History::start(&install, &database).await;
    let names = json!({"repository": format!("acme/{HOSTILE}"), "workflow": HOSTILE, "name": HOSTILE, "labels": [HOSTILE]});
    let (mut ended, mut waiting) =
        (ended_job(&install, 1, names.clone()), ended_job(&install, 2, names));
    ended["spec"]["completed"]["conclusion"] = json!(HOSTILE);
    for field in ["node", "set", "detail"] {
        ended["spec"]["pod"][field] = json!(HOSTILE);
    }
    ended["spec"]["pod"]["cause"] = json!("OutOfMemory");
    waiting["spec"] =
        json!({"host": "github.com", "jobId": 2, "queued": waiting["spec"]["queued"]});
    tokio::join!(install.apply(&waiting), install.apply(&ended));
    history.has_jobs(1).await;

    let Some(mut browser) = Browser::open(&history.url).await else { return };
    let typed = String::from_iter(form_urlencoded::byte_serialize(HOSTILE.as_bytes()));
    for path in [
        "/",
        "/jobs",
        "/jobs/github.com/1",
        "/trends?by=workflow",
        &format!("/jobs?q={typed}&since={typed}"),
    ] {
        browser.visits(&format!("{}{path}", history.url)).await;
        browser.sees("</td><script>document.title='run'</script>").await;
        let injected = "document.querySelectorAll('main :is(img, script, [onerror], a[href^=\"https:\"])').length";
        assert_eq!(browser.evaluate(injected).await, 0, "{path}");
    }
}

#[tokio::test]
async fn a_foreign_host_or_origin_is_refused() {
    let history = History::start(&install(json!({})).await, &Database::sqlite()).await;
    for (host, origin, status) in [
        ("localhost:8417", None, 200),
        ("LocalHost:1", Some("http://localhost:1"), 200),
        ("[::1]:9", None, 200),
        ("rebound.test", None, 403),
        ("localhost.rebound.test:8417", None, 403),
        ("127.0.0.1.rebound.test", None, 403),
        ("rebound.test@localhost", None, 403),
        ("localhost:8417", Some("https://elsewhere.test"), 403),
        ("localhost:8417", Some("http://localhost:3000"), 403),
        ("localhost:8417", Some("null"), 403),
    ] {
        for path in ["/", "/api/jobs", "/usage.csv", "/page.js"] {
            let request = http_client().get(format!("{}{path}", history.url)).header("host", host);
            let reply = origin
                .into_iter()
                .fold(request, |it, origin| it.header("origin", origin))
                .send()
                .await
                .unwrap();
            assert_eq!(reply.status(), status, "{host} {origin:?} {path}");
            assert!(
                reply.headers()["content-security-policy"]
                    .to_str()
                    .unwrap()
                    .starts_with("default-src 'self'")
            );
        }
    }
}
