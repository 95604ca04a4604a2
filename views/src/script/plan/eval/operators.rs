//! JavaScript's operators.

use std::cmp::Ordering;

use bumpalo::collections::String as ArenaString;

use super::Run;
use super::value::Value;
use crate::script::plan::{Binary, Unary};

impl<'a> Run<'a, '_> {
    pub fn unary(&mut self, operator: Unary, operand: Value<'a>) -> Option<Value<'a>> {
        Some(match operator {
            Unary::Minus => Value::Number(-self.number(operand)?),
            Unary::Plus => Value::Number(self.number(operand)?),
            Unary::Not => Value::Bool(!operand.is_truthy()),
            Unary::TypeOf => Value::Text(operand.type_of()),
            Unary::Void => Value::Undefined,
        })
    }

    pub fn binary(
        &mut self,
        operator: Binary,
        left: Value<'a>,
        right: Value<'a>,
    ) -> Option<Value<'a>> {
        let truth = match operator {
            Binary::Comma => return Some(right),
            Binary::Add => return self.add(left, right),
            Binary::Subtract => return self.arithmetic(left, right, |a, b| a - b),
            Binary::Multiply => return self.arithmetic(left, right, |a, b| a * b),
            Binary::Divide => return self.arithmetic(left, right, |a, b| a / b),
            Binary::Remainder => return self.arithmetic(left, right, |a, b| a % b),
            Binary::Equal => self.loosely_equal(left, right)?,
            Binary::NotEqual => !self.loosely_equal(left, right)?,
            Binary::StrictEqual => self.strictly_equal(left, right)?,
            Binary::StrictNotEqual => !self.strictly_equal(left, right)?,
            Binary::Less => self.compare(left, right, Ordering::is_lt)?,
            Binary::LessOrEqual => self.compare(left, right, Ordering::is_le)?,
            Binary::Greater => self.compare(left, right, Ordering::is_gt)?,
            Binary::GreaterOrEqual => self.compare(left, right, Ordering::is_ge)?,
            Binary::In => self.has(right, left)?,
        };
        Some(Value::Bool(truth))
    }

    fn arithmetic(
        &mut self,
        left: Value<'a>,
        right: Value<'a>,
        operation: impl Fn(f64, f64) -> f64,
    ) -> Option<Value<'a>> {
        Some(Value::Number(operation(
            self.number(left)?,
            self.number(right)?,
        )))
    }

    pub fn add(&mut self, left: Value<'a>, right: Value<'a>) -> Option<Value<'a>> {
        // In `+` and `==`, JavaScript turns a date into text and not into its time. That is left to boa.
        if left.is_primitive()
            && right.is_primitive()
            && !matches!((left, right), (Value::Text(_), _) | (_, Value::Text(_)))
        {
            return self.arithmetic(left, right, |a, b| a + b);
        }
        let (left, right) = (self.text(left)?, self.text(right)?);
        let mut both = ArenaString::with_capacity_in(left.len() + right.len(), self.arena);
        both.push_str(left);
        both.push_str(right);
        Some(Value::Text(both.into_bump_str()))
    }

    pub fn strictly_equal(&mut self, left: Value<'a>, right: Value<'a>) -> Option<bool> {
        Some(match (left, right) {
            (Value::Undefined, Value::Undefined) | (Value::Null, Value::Null) => true,
            (Value::Bool(a), Value::Bool(b)) => a == b,
            (Value::Number(a), Value::Number(b)) => a.partial_cmp(&b) == Some(Ordering::Equal),
            (Value::Text(a), Value::Text(b)) => {
                self.spend_on_text(a.len().min(b.len())).map(|()| a == b)?
            }
            (Value::Array(a), Value::Array(b)) => std::ptr::eq(a, b),
            (Value::Object(a), Value::Object(b)) => std::ptr::eq(a, b),
            (Value::Date(a), Value::Date(b)) => std::ptr::eq(a, b),
            (Value::Function(..), Value::Function(..)) | (Value::RegExp(_), Value::RegExp(_)) => {
                return None;
            }
            _ => false,
        })
    }

    fn loosely_equal(&mut self, left: Value<'a>, right: Value<'a>) -> Option<bool> {
        if left.is_nullish() || right.is_nullish() {
            return Some(left.is_nullish() && right.is_nullish());
        }
        if std::mem::discriminant(&left) == std::mem::discriminant(&right)
            || !(left.is_primitive() || right.is_primitive())
        {
            return self.strictly_equal(left, right);
        }
        (left.is_primitive() && right.is_primitive()).then_some(())?;
        self.compare(left, right, Ordering::is_eq)
    }

    fn compare(
        &mut self,
        left: Value<'a>,
        right: Value<'a>,
        accepts: impl Fn(Ordering) -> bool,
    ) -> Option<bool> {
        if let (Value::Text(a), Value::Text(b)) = (left, right) {
            self.spend_on_text(a.len().min(b.len()))?;
            return Some(accepts(a.encode_utf16().cmp(b.encode_utf16())));
        }
        Some(
            self.number(left)?
                .partial_cmp(&self.number(right)?)
                .is_some_and(accepts),
        )
    }
}
