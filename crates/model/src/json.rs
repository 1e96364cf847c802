//! Reading GitHub's JSON so that one odd value costs no more than itself.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::value::RawValue;

/// Reads a field as its default, such as `None`, if its value has an unexpected type.
pub fn or_default<'de, D, T>(from: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned + Default,
{
    // Unlike a `Value`, a raw one takes any depth and any number.
    Ok(serde_json::from_str(Box::<RawValue>::deserialize(from)?.get()).unwrap_or_default())
}

/// Reads a list without the items that cannot be read.
pub fn readable_items<'de, D, T>(from: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned,
{
    let items = Vec::<Box<RawValue>>::deserialize(from)?;
    Ok(items.iter().filter_map(|item| serde_json::from_str(item.get()).ok()).collect())
}

/// Replaces each escaped half of a surrogate pair that stands alone, as in a name that was cut in
/// the middle of an emoji. JSON allows one, and serde_json does not.
pub fn mend(json: &str) -> Cow<'_, str> {
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut mended, mut from) = (Cow::Borrowed(json), 0);
    while let Some(found) = json.bytes().skip(from).position(|byte| byte == b'\\') {
        let at = from + found;
        from = match (unit(at), unit(at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => at + 12,
            (Some(0xd800..=0xdfff), _) => {
                mended.to_mut().replace_range(at..at + 6, "\\ufffd");
                at + 6
            }
            _ => at + 2,
        };
    }
    mended
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_surrogate_without_its_partner_is_replaced() {
        for (json, text) in [
            (r#""\ud83d\ude80""#, "🚀"),
            (r#""a\ud83d""#, "a\u{fffd}"),
            (r#""\ude80\ud83d\ud83d\ude80""#, "\u{fffd}\u{fffd}🚀"),
            (r#""\\ud83d é\n""#, "\\ud83d é\n"),
        ] {
            assert_eq!(serde_json::from_str::<String>(&mend(json)).unwrap(), text);
        }
        assert_eq!(mend(r"\é\ud8\"), r"\é\ud8\");
    }

    #[test]
    fn a_surrogate_is_found_wherever_it_stands() {
        for before in 0..8 {
            let json = format!(r"{}\ud83d\ude80\ud83d\ud83d", "a".repeat(before));
            assert!(mend(&json).ends_with(r"\ud83d\ude80\ufffd\ufffd"), "{json}");
        }
    }

    #[test]
    fn an_odd_item_costs_a_list_only_that_item() {
        let mut json = serde_json::Deserializer::from_str(r#"[1, "two", 3]"#);
        assert_eq!(readable_items::<_, u8>(&mut json).unwrap(), [1, 3]);
    }
}
