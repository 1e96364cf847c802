//! Durations as people write them: `30s`, `5m`, `1h30m`, `10 minutes`.

use jiff::SignedDuration;

use crate::text::tidy;

/// The longest duration accepted: above any sensible setting, and far from overflowing a timestamp.
const LONGEST: SignedDuration = SignedDuration::from_hours(365 * 24);

pub fn parse(text: &str) -> Result<SignedDuration, String> {
    match tidy(text).to_lowercase().as_str() {
        "0" => Ok(SignedDuration::ZERO),
        typed => match typed.parse::<SignedDuration>() {
            Ok(duration) if !duration.is_negative() && duration <= LONGEST => Ok(duration),
            _ => Err(format!(
                "{text:?} is not a duration of at most a year; give it a unit, like 30s, 5m or 48h"
            )),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_people_type() {
        for (typed, seconds) in [
            ("30s", 30),
            (" 5M\r\n", 300),
            ("1h30m", 5400),
            ("10 minutes", 600),
            ("0", 0),
            ("8760h", 365 * 86_400),
        ] {
            assert_eq!(parse(typed).unwrap().as_secs(), seconds, "{typed:?}");
        }
    }

    #[test]
    fn refuses_what_is_ambiguous_or_absurd() {
        for typed in ["30", "-5m", "", "soon", "99999999h"] {
            assert!(parse(typed).unwrap_err().contains("like 30s"), "{typed:?}");
        }
    }
}
