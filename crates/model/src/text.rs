//! Small helpers for text that people type and for names that we derive from it.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

/// Turns bytes into text: UTF-8, or what a byte order mark says. The mark is dropped, and UTF-8 is
/// not copied. If the bytes are malformed, `Err` holds the text with U+FFFD in their place.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Cow<'_, str>> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed { Err(text) } else { Ok(text) }
}

/// Trims the invisible characters around a value, such as one that was pasted into a YAML field.
pub fn tidy(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

/// At most `limit` characters, with control characters made harmless for logs and terminals.
pub fn printable(text: &str, limit: usize) -> String {
    // The API server reads an apply as YAML, which refuses or rewrites the first five. The others
    // reverse the text that follows them.
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.chars().take(limit).map(|c| if is_unsafe(c) { ' ' } else { c }).collect()
}

pub fn is_dns_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-')
        && !text.starts_with('-')
        && !text.ends_with('-')
}

/// The first `digits` hex digits of a hash over `parts`. Stored names depend on it: never change
/// it.
pub fn digest<'a>(parts: impl IntoIterator<Item = &'a str>, digits: usize) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        // The length keeps ["ab", "c"] apart from ["a", "bc"].
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    let mut hex = hex::encode(hash.finalize());
    hex.truncate(digits);
    hex
}

/// A message as a sentence. A field's name keeps its case.
pub fn sentence(message: &str) -> String {
    let word = message.split(' ').next().unwrap_or_default();
    let is_plain = !word.is_empty() && word.bytes().all(|b| b.is_ascii_lowercase() || b == b',');
    let (first, rest) = message.split_at(usize::from(is_plain));
    format!("{}{}.", first.to_uppercase(), rest.trim_end_matches('.'))
}

/// "1 job", "2 jobs".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn utf_8_is_borrowed_and_loses_its_byte_order_mark() {
        for saved in ["größe\r\n", "\u{feff}größe\r\n"] {
            assert!(matches!(decode(saved.as_bytes()), Ok(Cow::Borrowed("größe\r\n"))));
        }
    }

    #[test]
    fn utf_16_is_read_by_its_mark_and_malformed_bytes_are_an_error() {
        assert_eq!(decode(b"\xff\xfea\0"), Ok("a".into()));
        assert_eq!(decode(b"a\xff"), Err("a\u{fffd}".into()));
    }

    #[test]
    fn each_kind_of_unsafe_character_becomes_a_space() {
        assert_eq!(printable("a\u{1b}b\u{2028}c\u{202e}dé!", 8), "a b c dé");
    }

    #[test]
    fn a_dns_label_is_short_and_lower_case_with_hyphens_only_inside() {
        assert!(is_dns_label("a-1") && is_dns_label(&"a".repeat(63)));
        for text in ["", "A", "a.b", "-a", "a-", &"a".repeat(64)] {
            assert!(!is_dns_label(text), "{text:?}");
        }
    }
}
