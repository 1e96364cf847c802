//! What the history is asked, and what it answers. No I/O and no clock.
//!
//! A ScaleTarget becomes a [`JobRow`], rows add up to a [`Tally`], and tallies and [`Prices`] give a
//! [`Usage`]. The page and the `startline` command both put these into words.

mod advice;
mod job;
mod notices;
mod query;
mod spreadsheet;
mod tally;
mod usage;

pub use advice::{Advice, Peaks};
pub use job::{JobRow, Jobs};
pub use notices::{Gap, Notices};
pub use query::{By, Filter, Query};
pub use spreadsheet::csv;
pub use tally::Tally;
pub use usage::{Line, Prices, Usage};
