//! Global functions.

use super::Run;
use super::value::Value;
use crate::script::date;
use crate::script::plan::Builtin;

/// More digits than this may not fit a double exactly.
const EXACT_DIGITS: usize = 15;

impl<'a> Run<'a, '_> {
    pub fn builtin(&mut self, builtin: Builtin, arguments: &[Value<'a>]) -> Option<Value<'a>> {
        let [first, second] = [0, 1].map(|index| arguments.get(index).copied().unwrap_or_default());
        let number = match builtin {
            Builtin::Emit => return self.emit(first, second).map(|()| Value::Undefined),
            Builtin::Sum => return self.sum(first),
            Builtin::DateToArray => return self.date_to_array(first),
            Builtin::IsArray => return Some(Value::Bool(matches!(first, Value::Array(_)))),
            Builtin::IsNan => return Some(Value::Bool(self.number(first)?.is_nan())),
            Builtin::Keys if first.is_nullish() => return None,
            Builtin::Keys => {
                let names = self.names(first)?;
                return self.array_of(names.iter().map(|&(name, _)| Value::Text(name)));
            }
            Builtin::String => return self.text(*arguments.first()?).map(Value::Text),
            Builtin::Number => self.number(*arguments.first()?)?,
            Builtin::DateParse => self.parse_date(first)?,
            Builtin::ParseInt if matches!(second, Value::Undefined | Value::Number(10.0)) => {
                parse_decimal(self.text(first)?)?
            }
            Builtin::ParseInt => return None,
            Builtin::Abs => self.number(first)?.abs(),
            Builtin::Ceil => self.number(first)?.ceil(),
            Builtin::Floor => self.number(first)?.floor(),
            Builtin::Round => round(self.number(first)?),
            Builtin::Max => self.extreme(arguments, f64::NEG_INFINITY, std::cmp::max_by)?,
            Builtin::Min => self.extreme(arguments, f64::INFINITY, std::cmp::min_by)?,
        };
        Some(Value::Number(number))
    }

    fn sum(&mut self, list: Value<'a>) -> Option<Value<'a>> {
        let Value::Array(array) = list else {
            return None;
        };
        let length = array.borrow().len();
        (0..length).try_fold(Value::Number(0.0), |total, index| {
            let element = self.element(array, index)?;
            self.add(total, element)
        })
    }

    fn parse_date(&mut self, value: Value<'a>) -> Option<f64> {
        let text = self.text(value)?;
        self.spend(text.len())?;
        Some(date::parse(text))
    }

    fn date_to_array(&mut self, value: Value<'a>) -> Option<Value<'a>> {
        let time = match value {
            Value::Text(_) => self.parse_date(value)?,
            Value::Number(milliseconds) => date::clip(milliseconds),
            _ => return None,
        };
        date::to_array(time).map_or(Some(Value::Null), |parts| {
            self.array_of(parts.map(Value::Number))
        })
    }

    fn extreme(
        &mut self,
        arguments: &[Value<'a>],
        start: f64,
        pick: fn(f64, f64, Comparison) -> f64,
    ) -> Option<f64> {
        arguments.iter().try_fold(start, |best, &argument| {
            let number = self.number(argument)?;
            Some(if best.is_nan() || number.is_nan() {
                f64::NAN
            } else {
                pick(best, number, f64::total_cmp)
            })
        })
    }
}

type Comparison = fn(&f64, &f64) -> std::cmp::Ordering;

/// Halves go up, and not away from zero.
fn round(number: f64) -> f64 {
    if number - number.floor() >= 0.5 {
        number.ceil()
    } else {
        number.floor()
    }
}

/// `parseInt` of text that starts with plain decimal digits, or with a letter.
fn parse_decimal(text: &str) -> Option<f64> {
    if text.is_empty() || text.starts_with(|first: char| first.is_ascii_alphabetic()) {
        return Some(f64::NAN);
    }
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    digits
        .parse()
        .ok()
        .filter(|_| digits.len() <= EXACT_DIGITS && !rest.starts_with(['x', 'X']))
}
