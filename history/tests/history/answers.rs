//! The quick answers, from tallies and kinds, against the slow ones from every row.

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::json;
use startline_harness::{Database, History};
use startline_report::{JobRow, Jobs, Line, Prices, Query, Tally, Usage};

use crate::{company, ended_job, install, number};

const JOBS: usize = 7000;

on_both_databases!(
    every_search_and_sum_agrees_with_the_rows,
    names_are_matched_as_text,
    letter_case_counts_in_no_alphabet,
    a_filter_looks_at_its_own_name_alone
);

async fn ask<T: serde::de::DeserializeOwned>(history: &History, path: &str, query: &Query) -> T {
    let pairs =
        form_urlencoded::Serializer::new(String::new()).extend_pairs(query.pairs()).finish();
    serde_json::from_value(history.json(&format!("{path}?{pairs}")).await).unwrap()
}

/// Up to `pages` pages.
async fn search(history: &History, query: &Query, pages: usize) -> Vec<JobRow> {
    let (mut query, mut all) = (query.clone(), Vec::new());
    for _ in 0..pages {
        let Jobs { jobs, next, .. } = ask(history, "/api/jobs", &query).await;
        all.extend(jobs);
        let Some(next) = next else { break };
        query.before = next.to_string();
    }
    all
}

fn random_query(random: &mut Rng, rows: &[JobRow]) -> Query {
    let like = random.choice(rows).unwrap();
    let mut times = [(); 2].map(|()| random.choice(rows).unwrap().ended_at);
    times.sort();
    let mut maybe = |text: String| if random.u8(0..4) == 0 { text } else { String::new() };
    Query {
        team: maybe(like.namespace.clone()),
        set: maybe(like.scale_set.to_uppercase()),
        repository: maybe(like.repository.replace("sample/", "")),
        workflow: maybe(like.workflow.to_lowercase()),
        since: maybe(times[0].to_string()),
        until: maybe((times[1] + jiff::SignedDuration::from_secs(1)).to_string()),
        ..Query::default()
    }
}

fn matching<'a>(rows: &'a [JobRow], query: &Query) -> Vec<&'a JobRow> {
    let is = |wanted: &str, text: &str| wanted.is_empty() || wanted.eq_ignore_ascii_case(text);
    let time = |text: &str| text.parse::<Timestamp>().ok();
    let admits = |row: &&JobRow| {
        is(&query.team, &row.namespace)
            && is(&query.set, &row.scale_set)
            && is(&query.repository, &row.repository.replace("sample/", ""))
            && is(&query.workflow, &row.workflow)
            && is(&query.result, &row.result)
            && is(&query.cause, &row.cause)
            && format!("{} {} {}", row.repository, row.workflow, row.name).contains(&query.q)
            && time(&query.since).is_none_or(|since| since <= row.ended_at)
            && time(&query.until).is_none_or(|until| row.ended_at < until)
    };
    rows.iter().filter(admits).collect()
}

async fn every_search_and_sum_agrees_with_the_rows(database: Database) {
    startline_samples::fill(&database.url(), &company(), JOBS, 25).await.unwrap();
    let history = History::start(&install(json!({})).await, &database).await;
    let rows =
        search(&history, &Query { limit: "200".into(), ..Query::default() }, usize::MAX).await;
    assert_eq!(
        (rows.len(), number(&database, "SELECT count(*) FROM jobs").await),
        (JOBS, JOBS as i64)
    );
    assert!(rows.is_sorted_by(|a, b| a.ended_at >= b.ended_at));

    let mut random = Rng::with_seed(1);
    for round in 0..60 {
        let mut query = random_query(&mut random, &rows);
        query.by = ["repository", "workflow", "set", "team", "size"][round % 5].into();
        let (usage, mut sum) =
            (ask::<Usage>(&history, "/api/usage", &query).await, Tally::default());
        matching(&rows, &query).into_iter().for_each(|row| sum.count(row, 1));
        let (expected, idle) =
            (Line::new("", &sum, Prices::default()), usage.idle.clone().unwrap_or_default());
        let exact = |line: &Line| {
            (line.jobs, line.failed, line.wait_p50_seconds, line.wait_p95_seconds, line.hosted_cost)
        };
        assert_eq!(exact(&usage.total), exact(&expected), "{query:?}");
        assert!((usage.total.cost - idle.cost - expected.cost).abs() < 1e-4, "{query:?}");
        assert_eq!(usage.lines.iter().map(|line| line.jobs).sum::<i64>(), expected.jobs);
        for line in usage.lines.iter().filter(|_| query.by == "size") {
            let alike = matching(&rows, &query).into_iter().filter(|row| row.size() == line.name);
            assert_eq!(line.jobs, alike.count() as i64, "{query:?}");
        }

        let rare = ["", "", "OutOfMemory", "NodeLost", "Preempted"];
        query.cause = (*random.choice(&rare).unwrap()).into();
        query.result = ["", "", "failure"][round % 3].into();
        query.q = ["", "", "(3/4)", "production"][random.usize(0..4)].into();
        query.limit = "7".into();
        let mut expected = matching(&rows, &query);
        expected.truncate(21);
        assert_eq!(Vec::from_iter(&search(&history, &query, 3).await), expected, "{query:?}");
    }

    let advice = ask::<Usage>(&history, "/api/usage", &Query::default()).await.advice;
    let about = |name| advice.iter().find(|it| it.peaks.name == name).map(|it| it.message.as_str());
    assert!(
        about("build").unwrap().starts_with("asks for 16 GiB and never used over 3 GiB"),
        "{advice:?}"
    );
    assert!(about("test (3/4)").unwrap().starts_with("ran out of memory"));
    assert_eq!(about("chromium"), None);
}

async fn names_are_matched_as_text(database: Database) {
    let install = install(json!({})).await;
    let history = History::start(&install, &database).await;
    let long = "𠮷".repeat(256);
    let names = [
        "100%",
        "a_b",
        "axb",
        "it's\"; DROP TABLE jobs; --",
        "back\\slash!",
        "Größe",
        "$1",
        &long[..996],
    ];
    for (id, name) in (1..).zip(names) {
        install.apply(&ended_job(&install, id, json!({"name": name, "workflow": long}))).await;
    }
    history.has_jobs(names.len()).await;
    for (q, expected) in
        ["%", "a_b", "AXB", "it's\";", "\\slash!", "größe", "$1"].into_iter().zip(names)
    {
        let found = search(&history, &Query { q: q.into(), ..Query::default() }, 1).await;
        assert_eq!(Vec::from_iter(found.iter().map(|row| &row.name)), [expected], "{q}");
    }
    assert_eq!(history.get("/api/jobs?q=%00&team=%00").await.0, 200);
}

async fn letter_case_counts_in_no_alphabet(database: Database) {
    let install = install(json!({})).await;
    let history = History::start(&install, &database).await;
    let cases = [("Сборка", "сБОРКА"), ("Été", "éTÉ"), ("Größe", "GRÖSSE"), ("Δοκιμές", "ΔΟΚΙΜΈΣ")];
    for (id, (name, _)) in (1..).zip(cases) {
        install.apply(&ended_job(&install, id, json!({"workflow": name}))).await;
        install.apply(&ended_job(&install, id + 10, json!({"name": name}))).await;
    }
    history.has_jobs(2 * cases.len()).await;
    let ids = async |query: &Query| {
        let mut ids = Vec::from_iter(search(&history, query, 9).await.iter().map(|it| it.job_id));
        ids.sort();
        ids
    };
    // A page that the latest jobs fill is found in another way than one that they do not.
    for ((id, (_, typed)), limit) in (1..).zip(cases).zip(["1", "50", "1", "50"]) {
        let query = Query { limit: limit.into(), ..Query::default() };
        assert_eq!(
            ids(&Query { q: typed.into(), ..query.clone() }).await,
            [id, id + 10],
            "{typed}"
        );
        let query = Query { workflow: typed.into(), ..query };
        assert_eq!(ids(&query).await, [id], "{typed}");
        assert_eq!(ask::<Usage>(&history, "/api/usage", &query).await.total.jobs, 1, "{typed}");
    }
}

async fn a_filter_looks_at_its_own_name_alone(database: Database) {
    let install = install(json!({})).await;
    let history = History::start(&install, &database).await;
    for (id, field) in (1..).zip(["repository", "workflow", "name"]) {
        install.apply(&ended_job(&install, id, json!({field: "acme/web"}))).await;
        install.apply(&ended_job(&install, id + 10, json!({field: "acme/web-2"}))).await;
    }
    history.has_jobs(6).await;
    for (query, id) in [
        (Query { repository: "web".into(), ..Query::default() }, 1),
        (Query { repository: "acme/web".into(), ..Query::default() }, 1),
        (Query { workflow: "acme/web".into(), ..Query::default() }, 2),
    ] {
        let found = search(&history, &query, 1).await;
        assert_eq!(Vec::from_iter(found.iter().map(|row| row.job_id)), [id], "{query:?}");
    }
}
