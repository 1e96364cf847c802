//! Whether GitHub will go on accepting the runner that an image is pinned to.

use jiff::{SignedDuration, Timestamp};
use startline_github::{Client, routes};
use startline_model::Reason;

use super::finding::{Check, Finding};
use crate::cause::Cause;

/// How early to warn: GitHub accepts a runner for this long after a newer release.
const NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);

/// A finding if the image's tag names a runner version that GitHub refuses, or soon will.
pub async fn check(check: &Check, client: &Client, image: &str, now: Timestamp) -> Option<Finding> {
    let version = version(image)?;
    let response = match client.get(&routes::runner_deprecation(&client.url().scope, version)).await
    {
        Ok(response) => response,
        Err(error) => return Some(check.failed_with(error)),
    };
    let Some(schedule) = response.ok().ok()? else {
        let said = response.summary();
        return Some(check.skipped(format!("GitHub has no dates for runner {version} ({said})")));
    };
    let end = [schedule.registration_deprecates_at, schedule.runtime_deprecates_at];
    let end = end.into_iter().flatten().min().filter(|end| end.duration_since(now) <= NOTICE)?;
    let message = format!(
        "GitHub refuses runner {version} from {} on; replace {image} in spec.template",
        end.strftime("%F")
    );
    Some(if end <= now {
        check.failed(Reason::RunnerOutdated, message)
    } else {
        check.warning(Cause::RunnerExpiring, message)
    })
}

/// The part of the tag that looks like a runner's version, such as `2.328.0`.
fn version(image: &str) -> Option<&str> {
    let (_, tag) = image.split('@').next()?.rsplit('/').next()?.split_once(':')?;
    tag.split(|c: char| !c.is_ascii_digit() && c != '.').find(|word| {
        let numbers: Vec<_> = word.split('.').map(str::parse::<u32>).collect();
        matches!(numbers[..], [Ok(2), Ok(100..), Ok(_)])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_read_from_the_tag_alone() {
        for (image, expected) in [
            ("ghcr.io/actions/actions-runner:2.328.0", Some("2.328.0")),
            ("registry.test:5000/ci:v2.330.1-ubuntu-24.04@sha256:ab", Some("2.330.1")),
            ("ghcr.io/actions/actions-runner:latest", None),
            ("registry.test:5000/2.328.0/ci", None),
            ("own/runner:2.4.1", None),
        ] {
            assert_eq!(version(image), expected, "{image}");
        }
    }
}
