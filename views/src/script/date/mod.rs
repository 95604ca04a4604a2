//! Dates as V8, Couchbase's engine, reads them.
//!
//! boa reads only the standard's formats, but documents are full of `2010-07-22 20:00:20` and
//! `July 22, 2010`. V8 first reads as much as it can as ISO 8601, then sorts whatever is left
//! into day, time and zone by what surrounds each number and word. Local time is always UTC
//! here, so that an index does not depend on where it was built.

mod token;

use smallvec::{SmallVec, smallvec};
pub use token::is_space;
use token::{Token, scan};

/// The furthest from 1970 that a JavaScript date can be.
const MAX_TIME_MS: f64 = 8.64e15;
const DAY_MS: i64 = 86_400_000;

/// `Date.parse(text)`.
pub fn parse(text: &str) -> f64 {
    let mut rest = text;
    let next = scan(&mut rest);
    let mut parser = Parser {
        rest,
        next,
        fields: Fields::default(),
    };
    parser.read().map_or(f64::NAN, clip)
}

/// The time that `new Date(milliseconds)` holds.
pub fn clip(milliseconds: f64) -> f64 {
    if milliseconds.abs() <= MAX_TIME_MS {
        milliseconds as i64 as f64
    } else {
        f64::NAN
    }
}

/// Year, month from 1, day, hour, minute and second, unless the date is invalid.
pub fn to_array(time: f64) -> Option<[f64; 6]> {
    let moment = Moment::at(time)?;
    let ([year, month, day], [hour, minute, second, _]) = (moment.date(), moment.clock());
    Some([year, month, day, hour, minute, second].map(|part| part as f64))
}

/// A valid time, taken apart as far as it is asked to be.
#[derive(Clone, Copy)]
pub struct Moment {
    /// Since 1970.
    days: i64,
    /// Since midnight.
    milliseconds: u32,
}

impl Moment {
    pub fn at(time: f64) -> Option<Self> {
        (!time.is_nan()).then(|| Self {
            days: (time as i64).div_euclid(DAY_MS),
            milliseconds: (time as i64).rem_euclid(DAY_MS) as u32,
        })
    }

    /// Year, month from 1, and day.
    pub fn date(self) -> [i64; 3] {
        // Counted from March, in cycles of 400 years, leap days come last in every period.
        const CYCLE_DAYS: i64 = 146_097;
        const FOUR_YEARS_DAYS: u32 = 1461;
        let days = self.days - days_since_1970(0, 3);
        let quarter_days = 4 * days + 3;
        let century = quarter_days.div_euclid(CYCLE_DAYS);
        let quarter_days = quarter_days.rem_euclid(CYCLE_DAYS) as u32 | 3;
        let (year, day) = (
            quarter_days / FOUR_YEARS_DAYS,
            quarter_days % FOUR_YEARS_DAYS / 4,
        );
        let months = (5 * day + 2) / 153;
        [
            100 * century + i64::from(year + (months + 2) / 12),
            ((months + 2) % 12 + 1).into(),
            (day - (153 * months + 2) / 5 + 1).into(),
        ]
    }

    /// Sunday is 0.
    pub fn weekday(self) -> i64 {
        // 1 January 1970 was a Thursday.
        (self.days + 4).rem_euclid(7)
    }

    /// Hour, minute, second and millisecond.
    pub fn clock(self) -> [i64; 4] {
        let (seconds, rest) = (self.milliseconds / 1000, self.milliseconds % 1000);
        [seconds / 3600, seconds / 60 % 60, seconds % 60, rest].map(i64::from)
    }
}

/// To the first of the month. Years are counted from March, which puts leap days last.
fn days_since_1970(year: i64, month: i64) -> i64 {
    let (year, month) = if month > 2 {
        (year, month - 3)
    } else {
        (year - 1, month + 9)
    };
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    year * 365 + leap_days + (153 * month + 2) / 5 - 719_468
}

struct Parser<'a> {
    rest: &'a str,
    next: Token,
    fields: Fields,
}

impl Parser<'_> {
    fn advance(&mut self) -> Token {
        std::mem::replace(&mut self.next, scan(&mut self.rest))
    }

    fn skip(&mut self, token: Token) -> bool {
        self.next == token && self.advance() == token
    }

    /// Takes a number of exactly that many digits, in that range.
    fn fixed(&mut self, width: usize, range: std::ops::RangeInclusive<i64>) -> Option<i64> {
        match self.next {
            Token::Number { value, digits } if digits == width && range.contains(&value) => {
                self.advance();
                Some(value)
            }
            _ => None,
        }
    }

    fn fraction_ms(&mut self) -> Option<i64> {
        let Token::Number { value, digits } = self.advance() else {
            return None;
        };
        Some(value * 1000 / 10_i64.pow(digits.min(9) as u32))
    }

    fn read(&mut self) -> Option<f64> {
        if self.iso_day() && matches!(self.next, Token::T | Token::End) {
            self.fields.is_iso = true;
            if self.skip(Token::T) {
                self.iso_time()?;
            }
        } else {
            self.loose()?;
        }
        self.fields.time_ms()
    }

    /// Whether `YYYY[-MM[-DD]]` was read without a hitch. What came before a hitch is kept.
    fn iso_day(&mut self) -> bool {
        let year = if let Token::Sign(sign) = self.next {
            self.advance();
            self.fixed(6, 0..=999_999)
                .filter(|&year| year != 0 || sign > 0)
                .map(|year| sign * year)
        } else {
            self.fixed(4, 0..=9999)
        };
        let Some(year) = year else { return false };
        self.fields.day.push(year);
        for largest in [12, 31] {
            if !self.skip(Token::Sign(-1)) {
                break;
            }
            let Some(part) = self.fixed(2, 1..=largest) else {
                return false;
            };
            self.fields.day.push(part);
        }
        true
    }

    fn iso_time(&mut self) -> Option<()> {
        let hour = self.fixed(2, 0..=24)?;
        self.skip(Token::Symbol(':')).then_some(())?;
        let mut time: Numbers = smallvec![hour, self.fixed(2, 0..=59)?];
        if self.skip(Token::Symbol(':')) {
            time.push(self.fixed(2, 0..=59)?);
            if self.skip(Token::Symbol('.')) {
                if hour == 24 && !matches!(self.next, Token::Number { value: 0, .. }) {
                    return None;
                }
                time.push(self.fraction_ms()?);
            }
        }
        self.fields.time = time;
        if let Token::Sign(sign) = self.next {
            self.advance();
            let (hours, minutes) = if let Some(both) = self.fixed(4, 0..=2359) {
                (both / 100, both % 100)
            } else {
                let hours = self.fixed(2, 0..=23)?;
                self.skip(Token::Symbol(':')).then_some(())?;
                (hours, self.fixed(2, 0..=59)?)
            };
            (minutes < 60).then_some(())?;
            self.fields.zone = Some(Zone {
                sign,
                hours,
                minutes: Some(minutes),
            });
        } else {
            self.skip(Token::Z);
        }
        (self.next == Token::End).then_some(())
    }

    fn loose(&mut self) -> Option<()> {
        let mut seen_number = !self.fields.day.is_empty();
        loop {
            let has_time = !self.fields.time.is_empty();
            match self.advance() {
                Token::End => return Some(()),
                Token::Number { value, .. } => {
                    seen_number = true;
                    self.loose_number(value)?;
                }
                Token::Meridiem(hours) if has_time => self.fields.meridiem = Some(hours),
                Token::Month(month) => {
                    self.fields.named_month = Some(month);
                    self.skip(Token::Sign(-1));
                }
                Token::Z if seen_number => self.fields.zone = Some(Zone::named(0)),
                Token::Zone(hours) if seen_number => self.fields.zone = Some(Zone::named(hours)),
                // Unknown words may only come first, and not touching a number.
                Token::Meridiem(_) | Token::Zone(_) | Token::Z | Token::T | Token::Word
                    if seen_number || matches!(self.next, Token::Number { .. }) =>
                {
                    return None;
                }
                Token::Sign(sign) if has_time || self.fields.zone.is_some_and(Zone::is_utc) => {
                    seen_number = true;
                    self.loose_offset(sign)?;
                }
                Token::Sign(_) | Token::Symbol(')') if seen_number => return None,
                _ => {}
            }
        }
    }

    fn loose_number(&mut self, value: i64) -> Option<()> {
        let fits_time = match self.fields.time.len() {
            1 | 2 => value < 60,
            3 => value < 1000,
            _ => false,
        };
        if self.skip(Token::Symbol(':')) {
            if self.skip(Token::Symbol(':')) {
                self.fields.time.is_empty().then_some(())?;
                self.fields.time = smallvec![value, 0];
            } else {
                (self.fields.time.len() < 4).then_some(())?;
                self.fields.time.push(value);
                self.skip(Token::Symbol('.'));
            }
        } else if self.skip(Token::Symbol('.')) && fits_time {
            let milliseconds = self.fraction_ms()?;
            self.fields.time.extend([value, milliseconds]);
            self.fields.time.resize(4, 0);
        } else if let Some(Zone {
            minutes: minutes @ None,
            ..
        }) = &mut self.fields.zone
            && value < 60
        {
            *minutes = Some(value);
        } else if fits_time {
            self.fields.time.push(value);
            self.fields.time.resize(4, 0);
            matches!(
                self.next,
                Token::End | Token::Space | Token::Z | Token::Sign(_)
            )
            .then_some(())?;
        } else {
            (self.fields.day.len() < 3).then_some(())?;
            self.fields.day.push(value);
            self.skip(Token::Sign(-1));
        }
        Some(())
    }

    fn loose_offset(&mut self, sign: i64) -> Option<()> {
        let (mut number, mut width) = (0, 0);
        if let Token::Number { value, digits } = self.next {
            (number, width) = (value, digits);
            self.advance();
        }
        let (hours, minutes) = match width {
            _ if self.next == Token::Symbol(':') => (number, None),
            1 | 2 => (number, Some(0)),
            3 | 4 => (number / 100, Some(number % 100)),
            _ => return None,
        };
        self.fields.zone = Some(Zone {
            sign,
            hours,
            minutes,
        });
        Some(())
    }
}

#[derive(Debug, Clone, Copy)]
struct Zone {
    sign: i64,
    hours: i64,
    /// Absent while they are still expected.
    minutes: Option<i64>,
}

impl Zone {
    fn named(hours: i64) -> Self {
        Self {
            sign: hours.signum(),
            hours: hours.abs(),
            minutes: Some(0),
        }
    }

    fn is_utc(self) -> bool {
        self.hours == 0 && self.minutes == Some(0)
    }
}

type Numbers = SmallVec<[i64; 4]>;

/// The numbers found so far, in the order met.
#[derive(Debug, Default)]
struct Fields {
    day: Numbers,
    named_month: Option<i64>,
    is_iso: bool,
    time: Numbers,
    meridiem: Option<i64>,
    zone: Option<Zone>,
}

impl Fields {
    fn time_ms(&self) -> Option<f64> {
        let first = *self.day.first()?;
        let [second, third] = [1, 2].map(|index| self.day.get(index).copied().unwrap_or(1));
        let starts_with_year = self.is_iso || !(1..=31).contains(&first);
        let (year, month, day) = match (self.named_month, starts_with_year) {
            (None, true) => (first, second, third),
            (None, false) => (third, first, second),
            (Some(month), true) => (first, month, second),
            (Some(month), false) => (second, month, first),
        };
        let year = match year {
            0..50 if !self.is_iso => year + 2000,
            50..100 if !self.is_iso => year + 1900,
            _ => year,
        };
        let [mut hour, minute, second, millisecond] =
            [0, 1, 2, 3].map(|index| self.time.get(index).copied().unwrap_or(0));
        if let Some(offset) = self.meridiem {
            hour = (hour <= 12).then_some(hour % 12 + offset)?;
        }
        let is_day = (1..=12).contains(&month) && (1..=31).contains(&day);
        let is_time = hour < 24 && minute < 60 && second < 60 && millisecond < 1000;
        if !is_day || !(is_time || [hour, minute, second, millisecond] == [24, 0, 0, 0]) {
            return None;
        }
        let offset_minutes = self.zone.map_or(0, |zone| {
            zone.sign * (zone.hours * 60 + zone.minutes.unwrap_or(0))
        });
        i32::try_from(offset_minutes.abs() * 60).ok()?;
        let days = days_since_1970(year, month) + day - 1;
        let time_ms = ((hour * 60 + minute - offset_minutes) * 60 + second) * 1000 + millisecond;
        Some(days as f64 * DAY_MS as f64 + time_ms as f64)
    }
}
