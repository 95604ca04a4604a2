//! Results as Markdown tables.

pub mod chart;

use std::fmt::{self, Display};
use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::load::Tally;

pub struct Table {
    columns: &'static [&'static str],
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(columns: &'static [&'static str]) -> Self {
        Self {
            columns,
            rows: Vec::new(),
        }
    }

    /// A table of single figures, for [`Self::note`].
    pub fn of_measures() -> Self {
        Self::new(&["Measure", "Result"])
    }

    /// Adds a row, and shows it at once as progress. Missing cells are blank.
    pub fn row(&mut self, cells: &[&dyn Display]) {
        let mut cells: Vec<_> = cells.iter().map(ToString::to_string).collect();
        eprintln!("  {}", cells.join("  "));
        cells.resize(self.columns.len(), String::new());
        self.rows.push(cells);
    }

    /// Adds a row to a table of single figures.
    pub fn note(&mut self, measure: &str, result: &str) {
        self.row(&[&measure, &result]);
    }
}

impl Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "| {} |", self.columns.join(" | "))?;
        writeln!(out, "|{}", "---|".repeat(self.columns.len()))?;
        self.rows
            .iter()
            .try_for_each(|row| writeln!(out, "| {} |", row.join(" | ")))
    }
}

/// Three significant digits, or all of those before the point.
pub fn figure(value: f64) -> String {
    let decimals = [100.0, 10.0]
        .iter()
        .filter(|&&limit| value.abs() < limit)
        .count();
    format!("{value:.decimals$}")
}

pub fn seconds(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{} µs", figure(seconds * 1e6)),
        ..1.0 => format!("{} ms", figure(seconds * 1e3)),
        _ => format!("{} s", figure(seconds)),
    }
}

pub fn time(duration: Duration) -> String {
    seconds(duration.as_secs_f64())
}

/// The p50, p99 and p99.9.
pub fn percentiles(tally: &Tally) -> String {
    [0.5, 0.99, 0.999]
        .map(|quantile| time(tally.latency(quantile)))
        .join(" / ")
}

pub fn megabytes(bytes: u64) -> String {
    format!("{} MB", figure(bytes as f64 / 1e6))
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// A relative difference, in words.
pub fn more_or_less(share: f64) -> String {
    let direction = if share < 0.0 { "less" } else { "more" };
    format!("{} {direction}", percent(share.abs()))
}

/// A whole number, with commas between thousands.
pub fn count(value: impl Into<f64>) -> String {
    let mut digits = format!("{:.0}", value.into());
    for position in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(position, ',');
    }
    digits
}

/// A number of things whose plural takes an "s".
pub fn counted(amount: u64, noun: &str) -> String {
    let ending = if amount == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", count(amount as f64))
}

/// Replaces what stands between `<!-- NAME -->` and `<!-- /NAME -->` in a page.
pub fn fill_page(page: &Path, name: &str, text: &str) -> Result<()> {
    let old =
        fs::read_to_string(page).with_context(|| format!("cannot read {}", page.display()))?;
    let new = fill(&old, name, text)
        .with_context(|| format!("{} has no markers for {name}", page.display()))?;
    Ok(fs::write(page, new)?)
}

fn fill(page: &str, name: &str, text: &str) -> Option<String> {
    let (open, close) = (format!("<!-- {name} -->"), format!("<!-- /{name} -->"));
    let (before, rest) = page.split_once(&open)?;
    let (_, after) = rest.split_once(&close)?;
    Some(format!("{before}{open}\n\n{text}\n{close}{after}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_as_people_write_them() {
        assert_eq!(
            [999, 1000, 12_345_678].map(count),
            ["999", "1,000", "12,345,678"]
        );
        assert_eq!(
            [9.6e-6, 0.0123, 430.0].map(seconds),
            ["9.60 µs", "12.3 ms", "430 s"]
        );
    }

    #[test]
    fn a_table_replaces_only_its_own_place_in_a_page() {
        let page = "<!-- a -->old<!-- /a -->\n<!-- b -->kept<!-- /b -->";
        let filled = "<!-- a -->\n\nnew\n\n<!-- /a -->\n<!-- b -->kept<!-- /b -->";
        assert_eq!(fill(page, "a", "new\n").as_deref(), Some(filled));
        assert_eq!(fill(page, "c", "new\n"), None);
    }
}
