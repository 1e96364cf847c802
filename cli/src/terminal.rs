//! All output. Job names, messages and files are other people's text, so none of it gets to move
//! the cursor, retitle the window or reorder a line.

use std::{
    fmt::{Display, Write as _},
    io::{self, IsTerminal, Write as _},
    time::Duration,
};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use jiff::SignedDuration;
use serde::Serialize;
use serde_json::json;
use unicode_width::UnicodeWidthStr;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

const ERASE_LINE: &str = "\r\x1b[2K";
const ERASE_SCREEN: &str = "\x1b[H\x1b[2J";
/// A step that is quicker than this shows no progress.
const NOTICEABLE: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    #[value(alias = "wide", alias = "table")]
    Text,
    Json,
    Yaml,
    /// For `jobs` and `usage`
    Csv,
}

/// Text in one style, without control characters.
#[derive(Clone)]
pub struct Span(Style, String);

pub fn span(style: Style, text: impl Display) -> Span {
    Span(style, text.to_string().replace(is_harmful, " "))
}

pub fn plain(text: impl Display) -> Span {
    span(PLAIN, text)
}

pub fn or_dash(value: Option<impl Display>) -> Span {
    value.map_or(span(DIM, "-"), plain)
}

/// The rows of a table, under its head.
pub fn headed(head: &[&str], rows: impl Iterator<Item = Vec<Span>>) -> Vec<Vec<Span>> {
    [head.iter().map(|word| span(DIM, word)).collect()].into_iter().chain(rows).collect()
}

fn is_harmful(c: char) -> bool {
    let breaks_or_reorders = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || breaks_or_reorders
}

/// Lines for a person to read.
#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, spans: impl IntoIterator<Item = Span>) {
        let mut spans: Vec<_> = spans.into_iter().collect();
        while spans.pop_if(|Span(_, text)| text.trim().is_empty()).is_some() {}
        for Span(style, text) in spans {
            _ = write!(self.0, "{style}{text}{style:#}");
        }
        self.0.push('\n');
    }

    pub fn gap(&mut self) {
        self.line([]);
    }

    /// Rows whose cells are aligned in columns.
    pub fn table(&mut self, indent: &str, rows: &[Vec<Span>]) {
        let width = |column: usize| {
            let cells = rows.iter().filter_map(|row| row.get(column));
            cells.map(|cell| cell.1.width()).max().unwrap_or_default()
        };
        let widths: Vec<_> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
        for row in rows {
            let padded = row.iter().zip(&widths).flat_map(|(cell, width)| {
                [cell.clone(), plain(" ".repeat(width - cell.1.width() + 2))]
            });
            self.line([plain(indent)].into_iter().chain(padded));
        }
    }

    /// Prints it to standard error, beside an answer that goes into a pipe.
    pub fn aside(&self) {
        _ = anstream::stderr().write_all(self.0.as_bytes());
    }
}

/// Prints a command's answer in the format that was asked for.
pub fn answer<T: Serialize>(value: &T, format: Format, page: impl Fn(&T) -> Page) -> Result<()> {
    match format {
        Format::Text | Format::Csv => write(&page(value).0),
        Format::Json => write(&json(value)?),
        Format::Yaml => write(&yaml(value)?),
    }
}

/// Prints objects for `kubectl apply`.
pub fn manifests(objects: &[impl Serialize], format: Format) -> Result<()> {
    if format == Format::Json {
        return write(&json(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))?);
    }
    objects.iter().try_for_each(|object| write(&yaml(object)?))
}

fn json(value: &impl Serialize) -> Result<String> {
    Ok(escaped(&serde_json::to_string_pretty(value)?) + "\n")
}

fn yaml(value: &impl Serialize) -> Result<String> {
    let text = serde_saphyr::to_string(value)?;
    // Only a quoted string can hold an escape. JSON quotes them all, and is YAML too.
    let text = if escaped(&text) == text { text } else { json(value)? };
    Ok(format!("---\n{text}"))
}

fn escaped(text: &str) -> String {
    text.chars().fold(String::new(), |mut escaped, c| {
        match c {
            c if c != '\n' && is_harmful(c) => _ = write!(escaped, "\\u{:04x}", u32::from(c)),
            c => escaped.push(c),
        }
        escaped
    })
}

/// Prints trusted text, unescaped. Colours are dropped unless this is a terminal that wants them.
pub fn write(text: &str) -> Result<()> {
    match anstream::stdout().write_all(text.as_bytes()) {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        result => result.context("cannot write to standard output"),
    }
}

pub fn print_error(error: &anyhow::Error) {
    let mut page = Page::default();
    page.line([span(BAD, "error: "), plain(format!("{error:#}"))]);
    page.aside();
}

/// Clears the terminal. False if the output is not one.
pub fn clear_screen() -> bool {
    io::stdout().is_terminal() && io::stdout().write_all(ERASE_SCREEN.as_bytes()).is_ok()
}

/// Shows on a terminal what we are waiting for, for as long as it takes.
pub async fn progress<T>(what: &str, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    if !io::stderr().is_terminal() {
        return work.await;
    }
    if let Ok(done) = tokio::time::timeout(NOTICEABLE, &mut work).await {
        return done;
    }
    _ = write!(io::stderr(), "{}…", plain(what).1);
    let done = work.await;
    _ = write!(io::stderr(), "{ERASE_LINE}");
    done
}

/// As kubectl shows an age: `42s`, `5m12s`, `3h4m`, `2d7h`.
pub fn age(duration: SignedDuration) -> String {
    const MINUTE: i64 = 60;
    const HOUR: i64 = 60 * MINUTE;
    const DAY: i64 = 24 * HOUR;
    match duration.as_secs().max(0) {
        s @ ..MINUTE => format!("{s}s"),
        s @ ..HOUR => format!("{}m{}s", s / MINUTE, s % MINUTE),
        s @ ..DAY => format!("{}h{}m", s / HOUR, s % HOUR / MINUTE),
        s => format!("{}d{}h", s / DAY, s % DAY / HOUR),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\x1b]0;b\x07\u{9b}2J\u{202e}c\r\nd";

    #[test]
    fn columns_align_by_what_a_terminal_shows() {
        let mut page = Page::default();
        let rows = [["測試", "1", ""], ["lint", "22", "x"], ["é", "3", "y"]];
        page.table("", &rows.map(|row| row.map(plain).to_vec()));
        assert_eq!(page.0, "測試  1\nlint  22  x\né     3   y\n");
    }

    #[test]
    fn data_formats_keep_hostile_text_but_only_escaped() {
        for value in [json!({"name": HOSTILE}), json!({"name": "only \u{202e} this"})] {
            for text in [json(&value).unwrap(), yaml(&value).unwrap()] {
                assert!(!text.replace('\n', "").contains(is_harmful), "{text:?}");
                assert_eq!(serde_saphyr::from_str::<serde_json::Value>(&text).unwrap(), value);
            }
        }
    }

    #[test]
    fn an_age_has_its_two_largest_units() {
        let ages = [-3, 59, 60, 3599, 7500, 200_000].map(SignedDuration::from_secs).map(age);
        assert_eq!(ages, ["0s", "59s", "1m0s", "59m59s", "2h5m", "2d7h"]);
    }
}
