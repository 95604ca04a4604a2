//! A column's type, which is decided once from all of its cells.
//!
//! A column is numbers or booleans only if every cell is; otherwise it is text, exactly as
//! written. Where `1,234` could be read two ways and the rest of the file does not tell, the
//! load stops and asks.

use anyhow::{Result, bail};
use taproom_store::json;

use super::number::{self, Number};
use crate::cli::load::args::Decimal;
use crate::cli::load::report::quoted;

/// What tools write for a missing value. In a column of text, they are kept as text.
const PLACEHOLDERS: [&str; 9] = [
    "na", "n/a", "#n/a", "null", "none", "nan", "\\n", "-", "\u{2013}",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Text,
    Boolean,
    Number(Decimal),
}

impl Type {
    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Boolean => "boolean",
            Self::Number(Decimal::Point) => "number",
            Self::Number(Decimal::Comma) => "number with a decimal comma",
        }
    }

    pub fn is_missing(self, cell: &str) -> bool {
        cell.is_empty()
            || (self != Self::Text && (cell.trim().is_empty() || is_placeholder(cell.trim())))
    }

    pub fn write(self, out: &mut Vec<u8>, cell: &str) {
        let literal = match self {
            Self::Text => None,
            _ if self.is_missing(cell) => Some("null".to_owned()),
            Self::Boolean => boolean(cell.trim()).map(|value| value.to_string()),
            Self::Number(decimal) => number::parse(cell.trim(), decimal).map(|number| number.json),
        };
        match literal {
            Some(literal) => out.extend_from_slice(literal.as_bytes()),
            None => json::write_string(out, cell),
        }
    }
}

fn is_placeholder(cell: &str) -> bool {
    PLACEHOLDERS
        .iter()
        .any(|placeholder| placeholder.eq_ignore_ascii_case(cell))
}

fn boolean(cell: &str) -> Option<bool> {
    [("true", true), ("false", false)]
        .into_iter()
        .find_map(|(word, value)| word.eq_ignore_ascii_case(cell).then_some(value))
}

/// The first cell of some kind, ready for a message.
#[derive(Clone, Default)]
struct Example(Option<String>);

impl Example {
    fn offer(&mut self, line: u64, cell: &str) {
        self.0
            .get_or_insert_with(|| format!("line {line} holds {}", quoted(cell)));
    }
}

/// How a column's cells fare as numbers with one of the decimal marks.
#[derive(Clone, Default)]
struct Reading {
    numbers: u64,
    sum: f64,
    misfit: Example,
    fraction: Example,
    /// Grouped by points or commas.
    marked_groups: Example,
    spaced_groups: Example,
}

/// What has been seen of a column.
#[derive(Clone, Default)]
pub struct Survey {
    values: u64,
    booleans: u64,
    not_boolean: Example,
    placeholder: Example,
    with_point: Reading,
    with_comma: Reading,
}

/// What the rest of the file and the command line say about decimal marks.
#[derive(Clone, Copy)]
pub struct Convention {
    pub separator: u8,
    /// From `--decimal`.
    pub chosen: Option<Decimal>,
    /// From the columns that leave no doubt, if they agree.
    pub shown: Option<Decimal>,
}

impl Survey {
    pub fn add(&mut self, line: u64, cell: &str) {
        let cell = cell.trim();
        if cell.is_empty() {
            return;
        }
        if is_placeholder(cell) {
            return self.placeholder.offer(line, cell);
        }
        self.values += 1;
        match boolean(cell) {
            Some(_) => self.booleans += 1,
            None => self.not_boolean.offer(line, cell),
        }
        for (decimal, reading) in [
            (Decimal::Point, &mut self.with_point),
            (Decimal::Comma, &mut self.with_comma),
        ] {
            let Some(number) = number::parse(cell, decimal) else {
                reading.misfit.offer(line, cell);
                continue;
            };
            reading.numbers += 1;
            reading.sum += number.json.parse().unwrap_or(f64::NAN);
            if number.has_fraction {
                reading.fraction.offer(line, cell);
            }
            match number.group_mark {
                Some('.' | ',') => reading.marked_groups.offer(line, cell),
                Some(' ') => reading.spaced_groups.offer(line, cell),
                _ => {}
            }
        }
    }

    /// Whether `cell` is the sum of the cells so far, to the digits that it shows.
    pub fn adds_up_to(&self, cell: &str) -> bool {
        [Decimal::Point, Decimal::Comma].into_iter().any(|decimal| {
            let total =
                number::parse(cell, decimal).filter(|_| self.values > 0 && self.fits(decimal));
            total.is_some_and(|Number { json, .. }| {
                let places = json.split_once('.').map_or(0, |(_, digits)| digits.len());
                let (sum, total) = (self.reading(decimal).sum, json.parse().unwrap_or(f64::NAN));
                (sum - total).abs() <= 0.5 / 10_f64.powi(places as i32) + sum.abs() * 1e-12
            })
        })
    }

    pub fn is_empty(&self) -> bool {
        self.values == 0 && self.placeholder.0.is_none()
    }

    /// The decimal mark that this column must be using, if it leaves no doubt.
    pub fn evident_decimal(&self) -> Option<Decimal> {
        let only = match (self.fits(Decimal::Point), self.fits(Decimal::Comma)) {
            (true, false) => Decimal::Point,
            (false, true) => Decimal::Comma,
            _ => return None,
        };
        self.reading(only).fraction.0.is_some().then_some(only)
    }

    /// The column's type, and what the user should be told about it.
    pub fn decide(&self, name: &str, convention: Convention) -> Result<(Type, Option<String>)> {
        let name = quoted(name);
        let typed = |kind| {
            let note = self.placeholder.0.as_ref().map(|example| {
                format!("In column {name}, {example}, which is stored as null; see --text")
            });
            Ok((kind, note))
        };
        let text = |example: Option<&String>| {
            Ok((
                Type::Text,
                example.map(|example| format!("Column {name} stays text, since {example}")),
            ))
        };
        if self.values == 0 {
            return text(None);
        }
        if self.booleans == self.values {
            return typed(Type::Boolean);
        }

        let Some(decimal) = self.decimal(&name, convention)? else {
            let best = if self.with_comma.numbers > self.with_point.numbers {
                &self.with_comma
            } else {
                &self.with_point
            };
            let (fitting, misfit) = if self.booleans > best.numbers {
                (self.booleans, &self.not_boolean)
            } else {
                (best.numbers, &best.misfit)
            };
            return text(misfit.0.as_ref().filter(|_| fitting * 2 >= self.values));
        };
        // With no fraction in sight, `555 123 456` and `192.168.100.200` need not be numbers.
        let reading = self.reading(decimal);
        if reading.fraction.0.is_none() && convention.chosen.is_none() {
            let marked = reading
                .marked_groups
                .0
                .as_ref()
                .filter(|_| convention.shown != Some(decimal));
            if let Some(example) = reading.spaced_groups.0.as_ref().or(marked) {
                return text(Some(&format!(
                    "{example}; if that is a number, pass --decimal"
                )));
            }
        }
        let has_marks = reading.fraction.0.is_some() || reading.marked_groups.0.is_some();
        typed(Type::Number(if has_marks {
            decimal
        } else {
            Decimal::Point
        }))
    }

    /// The mark with which every cell is a number, if there is one.
    fn decimal(&self, name: &str, convention: Convention) -> Result<Option<Decimal>> {
        if let Some(chosen) = convention.chosen {
            return Ok(self.fits(chosen).then_some(chosen));
        }
        let (point, comma) = (
            self.with_point.fraction.0.as_ref(),
            self.with_comma.fraction.0.as_ref(),
        );
        let doubtful = match (self.fits(Decimal::Point), self.fits(Decimal::Comma)) {
            (false, false) => return Ok(None),
            (true, false) => return Ok(Some(Decimal::Point)),
            // Where commas separate cells, "1,2" is as likely a list.
            (false, true) if convention.separator == b',' && comma.is_some() => comma,
            (false, true) => return Ok(Some(Decimal::Comma)),
            (true, true) if convention.shown.is_some() => return Ok(convention.shown),
            (true, true) => comma.or(point.filter(|_| convention.separator == b';')),
        };
        match doubtful {
            None => Ok(Some(Decimal::Point)),
            Some(example) => bail!(
                "in column {name}, {example}, which can be read two ways; \
                 pass --decimal point, --decimal comma, or --text {name}"
            ),
        }
    }

    fn fits(&self, decimal: Decimal) -> bool {
        self.reading(decimal).numbers == self.values
    }

    fn reading(&self, decimal: Decimal) -> &Reading {
        match decimal {
            Decimal::Point => &self.with_point,
            Decimal::Comma => &self.with_comma,
        }
    }
}
