//! Colour, where a person is watching.

use std::io::IsTerminal;

#[derive(Clone, Copy)]
pub enum Style {
    Bold = 1,
    Dim = 2,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

impl Style {
    pub fn paint(self, text: &str) -> String {
        if is_wanted() { format!("\x1b[{}m{text}\x1b[0m", self as u8) } else { text.into() }
    }
}

pub fn is_wanted() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::io::stdout().is_terminal()
}

pub fn heading(text: &str) {
    println!("\n{}", Style::Bold.paint(text));
}
