//! What the end of a runner container's log says: whether it has exited, and why.

use crate::text::printable;

/// How much of the log is worth reading. GitHub's image prints the listener's whole trace.
pub const TAIL_LINES: i64 = 300;

/// What a runner's log shows. The default stands for a log that is empty or cannot be read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunnerLog {
    pub ending: Option<Ending>,
    /// `run.sh` has printed its final line.
    pub has_exited: bool,
}

impl RunnerLog {
    pub fn read(log: &str) -> Self {
        Self {
            ending: ending(log),
            has_exited: log.lines().any(|line| line == "Exiting runner..."),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    RanJob,
    /// GitHub refused its version.
    Outdated,
    /// Its registration was deleted.
    Deregistered,
    /// It failed, with the listener's error message.
    Failed(String),
}

/// `None` if no line is one that the runner's listener is known to print.
fn ending(log: &str) -> Option<Ending> {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| log.contains(phrase));
    if says(&[": Running job: ", " completed with result: "]) {
        return Some(Ending::RanJob);
    }
    if says(&["is deprecated and cannot receive messages"]) {
        return Some(Ending::Outdated);
    }
    if says(&[
        "registration has been deleted",
        "no longer exists on the server",
        "RunnerNotFoundException",
    ]) {
        return Some(Ending::Deregistered);
    }
    // Older runners spell it with one r.
    let prefixes = ["An error occurred: ", "An error occured: "];
    let error =
        log.lines().rev().find_map(|line| prefixes.iter().find_map(|it| line.strip_prefix(it)));
    let error = error.map(|error| printable(error, 200));
    let has_failed = says(&["Runner listener exit with terminated error"]);
    has_failed.then(|| Ending::Failed(error.unwrap_or_else(|| "terminated error".into())))
}

#[cfg(test)]
mod tests {
    use super::*;

    const STOPS: &str = "Runner listener exit with terminated error, stop the service.";

    #[test]
    fn each_way_to_exit_with_0_is_told_apart() {
        let refusal = "Runner version v2.324.0 is deprecated and cannot receive messages.";
        for (log, expected) in [
            ("Z: Job a completed with result: Failed\r\n".to_owned(), Some(Ending::RanJob)),
            (format!("Z: Running job: a\nAn error occurred: {refusal}"), Some(Ending::RanJob)),
            (format!("An error occurred: {refusal}\n{STOPS}"), Some(Ending::Outdated)),
            (format!("An error occured: Error: Forbidden {refusal}"), Some(Ending::Outdated)),
            ("The runner no longer exists on the server.".into(), Some(Ending::Deregistered)),
            (
                format!("An error occurred: Not\u{1b}configured\n{STOPS}"),
                Some(Ending::Failed("Not configured".into())),
            ),
            ("An error occurred: passing\nZ: Listening for Jobs".into(), None),
            (String::new(), None),
        ] {
            assert_eq!(ending(&log), expected, "{log}");
        }
    }

    #[test]
    fn only_the_last_line_of_run_sh_says_that_it_has_exited() {
        assert!(RunnerLog::read("Z: Listening for Jobs\r\nExiting runner...\r\n").has_exited);
        assert!(!RunnerLog::read("Z: Running job: Exiting runner...\n").has_exited);
    }
}
