//! A chart over time, as SVG. Its colours are numbers that the style sheet maps to the theme's.

use std::fmt::Write;

use plotters::prelude::*;
use startline_report::Gap;

use crate::{
    answers::time,
    spans::{DAY, HOUR, ceiling},
};

const SIZE: (u32, u32) = (560, 220);
const TEXT: RGBColor = RGBColor(0, 1, 0);
const GRID: RGBColor = RGBColor(0, 2, 0);
const GAP: RGBColor = RGBColor(0, 3, 0);
const BEFORE_START: RGBColor = RGBColor(0, 4, 0);
const MOST_TICKS: i64 = 6;

pub struct Series {
    pub name: &'static str,
    /// Its colour's number in the style sheet.
    pub colour: u8,
    /// Bars are stacked. Anything else is a line.
    pub is_bar: bool,
    /// `None` where nothing is known.
    pub values: Vec<Option<i64>>,
}

pub struct Chart {
    pub title: &'static str,
    pub subtitle: &'static str,
    pub series: Vec<Series>,
    pub starts: Vec<i64>,
    pub step: i64,
    pub gaps: Vec<Gap>,
    pub format: fn(i64) -> String,
    /// What its axis may count in, smallest first. Multiples of ten of the last follow.
    pub units: &'static [i64],
}

impl Chart {
    pub fn is_empty(&self) -> bool {
        self.series.iter().flat_map(|it| &it.values).all(Option::is_none)
    }

    pub fn has_gaps(&self, before_start: bool) -> bool {
        self.gaps.iter().any(|gap| gap.is_before_start == before_start)
    }

    /// The same as a table, newest first: each step's time, and its values.
    pub fn rows(&self) -> Vec<(String, Vec<String>)> {
        let row = |(place, start): (usize, &i64)| {
            let shown = |series: &Series| series.values[place].map_or("–".into(), self.format);
            let when = time(*start).strftime(if self.step < DAY { "%b %-d, %R" } else { "%b %-d" });
            (when.to_string(), self.series.iter().map(shown).collect())
        };
        self.starts.iter().enumerate().rev().map(row).collect()
    }

    /// It holds only numbers, dates and our own words, so it is safe as HTML.
    pub fn svg(&self) -> String {
        let mut svg = String::new();
        let Ok(edges) = self.draw(&mut svg) else { return String::new() };
        let mut svg = svg.trim_end().trim_end_matches("</svg>").to_owned();
        for ((when, values), edge) in self.rows().into_iter().rev().zip(edges.windows(2)) {
            let lines =
                self.series.iter().zip(values).map(|(it, value)| format!("\n{}: {value}", it.name));
            let (left, width, lines) = (edge[0], edge[1] - edge[0], String::from_iter(lines));
            _ = write!(
                svg,
                r#"<rect class="spot" x="{left}" y="8" width="{width}" height="184"><title>{when}{lines}</title></rect>"#
            );
        }
        svg + "</svg>"
    }

    /// Returns where each step begins, and where the last ends.
    fn draw(&self, svg: &mut String) -> Result<Vec<i32>, Box<dyn std::error::Error>> {
        let area = SVGBackend::with_string(svg, SIZE).into_drawing_area();
        let (first, last) = (self.starts[0], self.starts[self.starts.len() - 1] + self.step);
        let (across, up) = (time_ticks(first, last), self.value_ticks());
        let (top, is_within_days) = (up[up.len() - 1], across.iter().any(|tick| tick % DAY != 0));
        let mut chart = ChartBuilder::on(&area)
            .margin_top(8)
            .margin_right(22)
            .x_label_area_size(28)
            .y_label_area_size(56)
            .build_cartesian_2d(
                (first..last).with_key_points(across),
                (0..top).with_key_points(up),
            )?;
        let when = |at: &i64| {
            time(*at)
                .strftime(if is_within_days && at % DAY != 0 { "%R" } else { "%b %-d" })
                .to_string()
        };
        chart
            .configure_mesh()
            .disable_x_mesh()
            .bold_line_style(GRID)
            .light_line_style(TRANSPARENT)
            .axis_style(TRANSPARENT)
            .label_style(("sans-serif", 14).into_font().color(&TEXT))
            .x_label_formatter(&when)
            .y_label_formatter(&|value| (self.format)(*value))
            .draw()?;
        chart.draw_series(self.gaps.iter().map(|gap| {
            let (since, until) =
                (gap.since.as_second().max(first), gap.until.as_second().min(last));
            // Wide enough to see, however short it is.
            let until = until.max(since + (last - first) / 200);
            Rectangle::new(
                [(since, 0), (until, top)],
                if gap.is_before_start { BEFORE_START } else { GAP }.filled(),
            )
        }))?;
        let mut stacked = vec![0; self.starts.len()];
        for series in &self.series {
            let colour = RGBColor(0, 0, series.colour);
            let points = Vec::from_iter(self.starts.iter().zip(&series.values));
            if series.is_bar {
                let bars = points.iter().zip(&mut stacked).filter_map(|(&(start, value), base)| {
                    let below = std::mem::replace(base, *base + value.filter(|it| *it > 0)?);
                    let corners =
                        [(start + self.step / 8, below), (start + self.step * 7 / 8, *base)];
                    Some(Rectangle::new(corners, colour.filled()))
                });
                chart.draw_series(bars)?;
                continue;
            }
            // A line breaks where nothing is known.
            for run in points.split(|(_, value)| value.is_none()) {
                let run = Vec::from_iter(
                    run.iter().map(|&(start, value)| (start + self.step / 2, value.unwrap_or(0))),
                );
                let dot = if run.len() == 1 { 2 } else { 0 };
                chart.draw_series(
                    LineSeries::new(run, colour.filled().stroke_width(2)).point_size(dot),
                )?;
            }
        }
        let edges =
            self.starts.iter().chain([&last]).map(|at| chart.backend_coord(&(*at, 0)).0).collect();
        area.present()?;
        Ok(edges)
    }

    fn value_ticks(&self) -> Vec<i64> {
        let height = |place: usize| {
            let (bars, lines): (Vec<_>, Vec<_>) = self.series.iter().partition(|it| it.is_bar);
            let stack = bars.iter().filter_map(|it| it.values[place]).sum::<i64>();
            lines.iter().filter_map(|it| it.values[place]).fold(stack, i64::max)
        };
        let highest = (0..self.starts.len()).map(height).max().unwrap_or(0).max(1);
        let step = round_step(self.units, highest / 4 + 1);
        (0..=ceiling(highest, step)).step_by(step as usize).collect()
    }
}

/// The first of the units, or of 2, 5, 10, 20 and so on times the last, that is at least `least`.
fn round_step(units: &[i64], least: i64) -> i64 {
    let last = units[units.len() - 1];
    let larger = (0..12).flat_map(|power| [2, 5, 10].map(|digit| last * digit * 10_i64.pow(power)));
    units.iter().copied().chain(larger).find(|step| *step >= least).unwrap_or(least)
}

fn time_ticks(first: i64, last: i64) -> Vec<i64> {
    let step = round_step(
        &[HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY],
        (last - first) / MOST_TICKS,
    );
    (ceiling(first, step)..=last).step_by(step as usize).collect()
}
