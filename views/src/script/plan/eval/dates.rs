//! Dates.

use super::Run;
use super::value::Value;
use crate::script::date::{self, Moment};
use crate::script::plan::{DatePart, Method};

impl<'a> Run<'a, '_> {
    pub fn parse_date(&mut self, value: Value<'a>) -> Option<f64> {
        let text = self.text(value)?;
        self.spend(text.len())?;
        Some(date::parse(text))
    }

    /// The time that `new Date(value)` holds.
    pub fn time_of(&mut self, value: Value<'a>) -> Option<f64> {
        match value {
            Value::Text(_) => self.parse_date(value),
            _ => self.number(value).map(date::clip),
        }
    }

    pub fn date_to_array(&mut self, value: Value<'a>) -> Option<Value<'a>> {
        let time = match value {
            Value::Text(_) | Value::Number(_) | Value::Date(_) => self.time_of(value)?,
            _ => return None,
        };
        date::to_array(time).map_or(Some(Value::Null), |parts| {
            self.array_of(parts.map(Value::Number))
        })
    }

    pub fn date_method(&mut self, method: Method, time: f64) -> Option<Value<'a>> {
        match method {
            Method::Date(part) => Some(Value::Number(part_of(time, part).unwrap_or(f64::NAN))),
            Method::ToIsoString => self.new_text(&iso_text(time)?),
            _ => None,
        }
    }
}

/// `None` if the date is invalid.
fn part_of(time: f64, part: DatePart) -> Option<f64> {
    let moment = Moment::at(time)?;
    let whole = match part {
        DatePart::Time => return Some(time),
        DatePart::Year => moment.date()[0],
        DatePart::Month => moment.date()[1] - 1,
        DatePart::Day => moment.date()[2],
        DatePart::Weekday => moment.weekday(),
        DatePart::Hour => moment.clock()[0],
        DatePart::Minute => moment.clock()[1],
        DatePart::Second => moment.clock()[2],
        DatePart::Millisecond => moment.clock()[3],
    };
    Some(whole as f64)
}

/// `toISOString`, or `None` if the date is invalid.
pub fn iso_text(time: f64) -> Option<String> {
    let moment = Moment::at(time)?;
    let ([year, month, day], [hour, minute, second, millisecond]) = (moment.date(), moment.clock());
    let year = match year {
        0..=9999 => format!("{year:04}"),
        _ => format!("{year:+07}"),
    };
    Some(format!(
        "{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{millisecond:03}Z"
    ))
}
