//! The decimal digits of a number, for rounding and laying out.

/// The exact value of a double has no more significant digits than this.
const EXACT_DIGITS_MAX: usize = 767;

/// What becomes of the digits that rounding drops, whatever the number's sign.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    Up,
    Down,
    HalfUp,
    HalfDown,
    HalfEven,
}

/// A finite number without its sign.
#[derive(Clone)]
pub struct Decimal {
    /// ASCII, with no zero at either end. Zero has none.
    digits: Vec<u8>,
    /// The power of ten that the first digit stands for.
    exponent: i32,
}

impl Decimal {
    /// The fewest digits that read back as `number`.
    pub fn shortest(number: f64) -> Self {
        Self::parse(ryu_js::Buffer::new().format_finite(number.abs()))
    }

    /// The exact value of `number`, rounded half up to so many significant digits.
    pub fn nearest(number: f64, count: usize) -> Self {
        // Rust rounds half to even, so ask it for one digit more. Only a 5 there leaves doubt.
        let mut decimal = Self::parse(&format!("{:.count$e}", number.abs()));
        if decimal.digits.get(count) == Some(&b'5') {
            decimal = Self::parse(&format!("{:.EXACT_DIGITS_MAX$e}", number.abs()));
        }
        decimal.round(decimal.exponent + 1 - count as i32, Rounding::HalfUp);
        decimal
    }

    /// From digits, perhaps with a point and a small exponent.
    pub fn parse(text: &str) -> Self {
        let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = [whole, fraction].concat();
        let significant = digits.trim_start_matches('0');
        let mut decimal = Self {
            digits: significant.into(),
            exponent: exponent.parse().unwrap_or(0) + significant.len() as i32
                - fraction.len() as i32
                - 1,
        };
        decimal.trim();
        decimal
    }

    fn trim(&mut self) {
        while self.digits.pop_if(|last| *last == b'0').is_some() {}
        if self.is_zero() {
            self.exponent = 0;
        }
    }

    pub fn is_zero(&self) -> bool {
        self.digits.is_empty()
    }

    /// The power of ten of the first digit that is not zero, if there is one, or else 0.
    pub fn highest(&self) -> i32 {
        self.exponent
    }

    /// The power of ten of the last such digit.
    pub fn lowest(&self) -> i32 {
        self.exponent - self.digits.len().saturating_sub(1) as i32
    }

    /// Multiplies by ten to that power.
    pub fn shift(&mut self, power: i32) {
        self.exponent += power;
        self.trim();
    }

    /// Rounds to a multiple of ten to that power.
    pub fn round(&mut self, power: i32, rounding: Rounding) {
        if self.is_zero() || self.lowest() >= power {
            return;
        }
        let is_tie = self.digit(power - 1) == b'5' && self.lowest() == power - 1;
        let goes_up = match rounding {
            Rounding::Up => true,
            Rounding::Down => false,
            Rounding::HalfDown if is_tie => false,
            Rounding::HalfEven if is_tie => self.digit(power) % 2 == 1,
            _ => self.digit(power - 1) >= b'5',
        };
        let kept = (self.exponent + 1 - power).max(0);
        self.digits.truncate(kept as usize);
        if goes_up {
            while self.digits.pop_if(|last| *last == b'9').is_some() {}
            if let Some(last) = self.digits.last_mut() {
                *last += 1;
            } else {
                (self.digits, self.exponent) = (vec![b'1'], power + kept);
            }
        }
        self.trim();
    }

    /// The digits from one power of ten down to another, with a point after the units and, if
    /// `is_grouped`, commas between the thousands.
    pub fn write(&self, highest: i32, lowest: i32, is_grouped: bool) -> String {
        let mut text = String::new();
        for power in (lowest.min(0)..=highest.max(0)).rev() {
            if power == -1 {
                text.push('.');
            }
            text.push(self.digit(power).into());
            if is_grouped && power > 0 && power % 3 == 0 {
                text.push(',');
            }
        }
        text
    }

    fn digit(&self, power: i32) -> u8 {
        let index = usize::try_from(self.exponent - power).ok();
        *index.and_then(|at| self.digits.get(at)).unwrap_or(&b'0')
    }
}
