//! A question as people type it, in a URL or on the command line, and what it means.

use jiff::{Span, Timestamp, civil, tz::TimeZone};
use serde::{Deserialize, Serialize};
use startline_model::{
    EndCause, GithubUrl,
    text::{printable, tidy},
};

const LONGEST_TEXT: usize = 1000;
const MOST_WORDS: usize = 10;
const RESULTS: [&str; 8] = [
    "success",
    "failure",
    "cancelled",
    "timed_out",
    "action_required",
    "neutral",
    "stale",
    "unknown",
];

/// An empty field asks nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Query {
    pub q: String,
    pub team: String,
    pub set: String,
    pub repository: String,
    pub workflow: String,
    pub result: String,
    pub cause: String,
    pub since: String,
    pub until: String,
    pub before: String,
    pub limit: String,
    pub by: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum By {
    #[default]
    Repository,
    Workflow,
    Set,
    Team,
    /// What the job's pod requested.
    Size,
}

/// Names are in lower case, but for the workflow's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    pub team: Option<String>,
    pub set: Option<String>,
    /// `owner/name`, or only the name.
    pub repository: Option<String>,
    pub workflow: Option<String>,
    pub result: Option<&'static str>,
    pub cause: Option<EndCause>,
    /// Each is a part of the repository's, the workflow's or the job's name.
    pub words: Vec<String>,
    /// Of a job, or of its run.
    pub id: Option<i64>,
    /// In Unix seconds, as is `until`, which is the first one left out.
    pub since: i64,
    pub until: i64,
    pub before: Option<i64>,
    pub limit: usize,
    pub by: By,
}

impl By {
    pub const ALL: [Self; 5] =
        [Self::Repository, Self::Workflow, Self::Set, Self::Team, Self::Size];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Repository => "repository",
            Self::Workflow => "workflow",
            Self::Set => "set",
            Self::Team => "team",
            Self::Size => "size",
        }
    }

    fn parse(text: &str) -> Result<Self, String> {
        let name = match text.trim_end_matches('s') {
            "repo" | "repositorie" => "repository",
            "namespace" => "team",
            "scaleset" | "scale-set" => "set",
            other => other,
        };
        let found = Self::ALL.into_iter().find(|by| by.as_str() == name);
        found.ok_or_else(|| {
            format!("by: {text:?} is none of repository, workflow, set, team and size")
        })
    }
}

impl Query {
    /// The most jobs in one answer.
    pub const MOST_JOBS: usize = 200;

    pub fn pairs(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let Self {
            q,
            team,
            set,
            repository,
            workflow,
            result,
            cause,
            since,
            until,
            before,
            limit,
            by,
        } = self;
        let names =
            "q team set repository workflow result cause since until before limit by".split(' ');
        let values =
            [q, team, set, repository, workflow, result, cause, since, until, before, limit, by];
        names.zip(values.map(|value| tidy(value))).filter(|(_, value)| !value.is_empty())
    }

    /// `usual_since` stands in for an empty `since`, and counts back from `until`. The error names the
    /// field and the fix.
    pub fn read(&self, now: Timestamp, usual_since: Option<&str>) -> Result<Filter, String> {
        if let Some((name, _)) = self.pairs().find(|(_, value)| value.len() > LONGEST_TEXT) {
            return Err(format!("{name}: that is over {LONGEST_TEXT} bytes; shorten it"));
        }
        let typed =
            |text: &str| Some(printable(tidy(text), LONGEST_TEXT)).filter(|it| !it.is_empty());
        let lower = |text: &str| typed(text).map(|text| text.to_lowercase());
        let until = lower(&self.until).map(|it| time("until", &it, now, true)).transpose()?;
        let since = match lower(&self.since) {
            Some(text) => Some(time("since", &text, now, false)?),
            None => {
                usual_since.map(|it| time("since", it, until.unwrap_or(now), false)).transpose()?
            }
        };
        let since = since.map_or(0, Timestamp::as_second).max(0);
        let until = until.map_or(i64::MAX, Timestamp::as_second).min(now.as_second() + 1);
        if since >= until {
            return Err(
                "since: that is not before `until`, or not in the past; give an earlier time"
                    .into(),
            );
        }
        let id = lower(&self.q).and_then(|text| id(&text));
        let words = typed(&self.q).filter(|_| id.is_none()).unwrap_or_default();
        let words = Vec::from_iter(words.split_whitespace().map(String::from));
        if words.len() > MOST_WORDS {
            return Err(format!("q: that is over {MOST_WORDS} words; use fewer"));
        }
        let number = |name: &str, text: &str, most: i64| {
            let read = |text: String| text.parse().ok().filter(|it| (1..=most).contains(it));
            let wrong = || format!("{name}: give a whole number from 1 to {most}");
            typed(text).map(|text| read(text).ok_or_else(wrong)).transpose()
        };
        let set = lower(&self.set).map(|set| set.trim_matches('/').to_owned());
        let (of_team, set) = match set.as_deref().and_then(|set| set.split_once('/')) {
            Some((team, set)) => (Some(team.into()), Some(set.into())),
            None => (None, set),
        };
        Ok(Filter {
            team: of_team.or(lower(&self.team).map(|team| team.trim_matches('/').into())),
            repository: lower(&self.repository).map(|text| repository(&text)),
            workflow: typed(&self.workflow),
            result: lower(&self.result).map(|text| result(&text)).transpose()?,
            cause: lower(&self.cause).map(|text| cause(&text)).transpose()?,
            before: number("before", &self.before, i64::MAX)?,
            limit: number("limit", &self.limit, Self::MOST_JOBS as i64)?
                .map_or(50, |it| it as usize),
            by: lower(&self.by).map(|text| By::parse(&text)).transpose()?.unwrap_or_default(),
            set,
            words,
            id,
            since,
            until,
        })
    }
}

impl Filter {
    /// Whether it admits jobs with this namespace, set, repository and workflow.
    pub fn admits(&self, [namespace, set, repository, workflow]: [&str; 4]) -> bool {
        let is = |wanted: &Option<String>, name: &str| {
            wanted.iter().all(|it| unicase::eq(it.as_str(), name))
        };
        let short = repository.split_once('/').map_or(repository, |(_, name)| name);
        is(&self.team, namespace)
            && is(&self.set, set)
            && (is(&self.repository, repository) || is(&self.repository, short))
            && is(&self.workflow, workflow)
    }
}

/// An age, or a time that is in UTC unless it says otherwise. As an end, a date includes its day.
fn time(field: &str, text: &str, now: Timestamp, is_end: bool) -> Result<Timestamp, String> {
    let (now, clock) =
        (now.to_zoned(TimeZone::UTC), text.trim_end_matches("utc").trim_end().to_uppercase());
    let age = || now.checked_sub(text.parse::<Span>().ok()?.abs()).ok().map(|it| it.timestamp());
    let in_utc = |time: civil::DateTime| TimeZone::UTC.to_timestamp(time).ok();
    let day = || {
        let date = match text {
            "today" => now.date(),
            "yesterday" => now.date().yesterday().ok()?,
            _ => clock.parse().ok().filter(|_| !clock.contains(['T', ':']))?,
        };
        in_utc(if is_end { date.tomorrow().ok()? } else { date }.into())
    };
    let found =
        (text == "now").then(|| now.timestamp()).or_else(day).or_else(|| clock.parse().ok());
    found.or_else(|| in_utc(clock.parse().ok()?)).or_else(age).ok_or_else(|| {
        format!("{field}: {text:?} is not a time; write an age like 90m or 7d, or a time in UTC like 2026-12-24 or 2026-12-24T18:00")
    })
}

/// A number, or the last one in the URL of a job or a run.
fn id(text: &str) -> Option<i64> {
    let path = text.trim_matches(['<', '>', '"', '\'', '#']).split(['?', '#']).next()?;
    let after = |mark| path.split_once(mark)?.1.split('/').next()?.parse().ok();
    // A short number is more likely a part of a name, as in `test (18)`.
    let alone = || path.parse().ok().filter(|_| path.len() > 5 || text.starts_with('#'));
    after("/job/").or_else(|| after("/jobs/")).or_else(|| after("/runs/")).or_else(alone)
}

fn repository(text: &str) -> String {
    let text = text.trim_matches('/').trim_end_matches(".git");
    let url = text.parse::<GithubUrl>().ok().filter(|_| text.matches('/').count() > 1);
    url.map_or(text.into(), |url| url.scope.to_string())
}

fn result(text: &str) -> Result<&'static str, String> {
    let name = text.replace(['-', ' '], "_");
    let name = match name.as_str() {
        "failed" | "fail" => "failure",
        "succeeded" | "passed" => "success",
        "canceled" => "cancelled",
        "timeout" => "timed_out",
        other => other,
    };
    let found = RESULTS.into_iter().find(|it| *it == name);
    found.ok_or_else(|| format!("result: {text:?} is none of {}", RESULTS.join(", ")))
}

fn cause(text: &str) -> Result<EndCause, String> {
    let all = || EndCause::ALL.map(EndCause::as_str).join(", ");
    EndCause::parse(text).ok_or_else(|| format!("cause: {text:?} is none of {}", all()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(edit: impl FnOnce(&mut Query)) -> Result<Filter, String> {
        let mut query = Query::default();
        edit(&mut query);
        query.read("2026-12-31T12:00:00Z".parse().unwrap(), Some("30d"))
    }

    fn shown(second: i64) -> String {
        Timestamp::from_second(second).unwrap().strftime("%F %R").to_string()
    }

    #[test]
    fn times_are_read_as_people_type_them() {
        for (typed, since) in [
            ("", "2026-12-01 12:00"),
            (" 7D\r\n", "2026-12-24 12:00"),
            ("2 weeks ago", "2026-12-17 12:00"),
            ("90m", "2026-12-31 10:30"),
            ("Yesterday", "2026-12-30 00:00"),
            ("\u{feff}2026-12-24", "2026-12-24 00:00"),
            ("2026-12-24 18:00 UTC", "2026-12-24 18:00"),
            ("2026-12-24t18:00:00+02:00", "2026-12-24 16:00"),
        ] {
            assert_eq!(shown(read(|it| it.since = typed.into()).unwrap().since), since, "{typed}");
        }
        let ended = read(|it| it.until = "2026-11-30".into()).unwrap();
        assert_eq!([ended.since, ended.until].map(shown), ["2026-11-01 00:00", "2026-12-01 00:00"]);
        for wrong in ["7", "soon", "2027-01-05", "12/24/2026", "99999999999d"] {
            assert!(
                read(|it| it.since = wrong.into()).unwrap_err().starts_with("since: "),
                "{wrong}"
            );
        }
    }

    #[test]
    fn a_repository_may_be_short_or_a_url() {
        for typed in ["api", " Acme/API/ ", "https://github.com/acme/api.git"] {
            let filter = read(|it| it.repository = typed.into()).unwrap();
            assert!(filter.admits(["ci", "linux", "Acme/Api", "CI"]), "{typed}");
            assert!(!filter.admits(["ci", "linux", "acme/api-2", "CI"]), "{typed}");
        }
    }

    #[test]
    fn a_search_is_for_an_id_or_for_words() {
        let search = |text: &str| read(|it| it.q = text.into()).map(|it| (it.id, it.words.len()));
        assert_eq!(search("https://github.com/a/b/actions/runs/1/job/22?pr=3"), Ok((Some(22), 0)));
        assert_eq!(search("github.com/a/b/actions/runs/1/attempts/2"), Ok((Some(1), 0)));
        assert_eq!(search(" 50000000111\n"), Ok((Some(50_000_000_111), 0)));
        assert_eq!((search("18"), search("unit  test")), (Ok((None, 1)), Ok((None, 2))));
        assert!(search(&"a".repeat(1001)).unwrap_err().contains("shorten it"));
    }

    #[test]
    fn a_wrong_choice_lists_the_right_ones() {
        assert_eq!(read(|it| it.result = "Failed".into()).unwrap().result, Some("failure"));
        assert_eq!(read(|it| it.by = "Repos".into()).unwrap().by, By::Repository);
        assert!(read(|it| it.result = "red".into()).unwrap_err().contains("success, failure"));
        assert!(
            read(|it| it.cause = "node".into()).unwrap_err().contains("NodeReclaimed, NodeLost")
        );
        assert!(read(|it| it.limit = "0".into()).unwrap_err().contains("from 1 to 200"));
    }
}
