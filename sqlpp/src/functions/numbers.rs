//! Arithmetic, rounding and bits.

use super::call::{Call, Outcome, Stop};
use crate::value::{Value, unknown_among};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Power,
}

impl Arithmetic {
    /// Exact while the operands and the result are integers that fit.
    pub fn apply(self, left: &Value, right: &Value) -> Value {
        if let (Value::Int(left), Value::Int(right)) = (left, right)
            && let Some(exact) = self.exactly(*left, *right)
        {
            return exact.into();
        }
        let (Some(left), Some(right)) = (left.as_number(), right.as_number()) else {
            return unknown_among([left, right]).unwrap_or(Value::Null);
        };
        Value::from(match self {
            Self::Divide | Self::Remainder if right == 0.0 => return Value::Null,
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Remainder => left % right,
            Self::Power => left.powf(right),
        })
    }

    fn exactly(self, left: i64, right: i64) -> Option<i64> {
        match self {
            Self::Add => left.checked_add(right),
            Self::Subtract => left.checked_sub(right),
            Self::Multiply => left.checked_mul(right),
            Self::Divide => (left.checked_rem(right)? == 0).then(|| left / right),
            Self::Remainder => left.checked_rem(right),
            Self::Power => left.checked_pow(right.try_into().ok()?),
        }
    }
}

/// The first argument that is not MISSING and is `wanted`. Any other type ends the search.
pub(super) fn first(call: &Call<'_>, wanted: fn(f64) -> bool) -> Outcome {
    for argument in call.iter().filter(|it| !it.is_missing()) {
        if wanted(argument.as_number().ok_or(Stop::Null)?) {
            return Ok(argument.clone());
        }
    }
    Err(Stop::Null)
}

pub(super) fn absolute(call: &Call<'_>) -> Outcome {
    Ok(match call[0] {
        Value::Int(number) => i128::from(number).abs().into(),
        _ => call.number(0)?.abs().into(),
    })
}

/// Cuts the fractions from two numbers first.
pub(super) fn on_integers(call: &Call<'_>, apply: fn(i128, i128) -> Option<i128>) -> Outcome {
    let whole = |place: usize| match call[place] {
        Value::Int(number) => Ok(i128::from(number)),
        Value::Float(number) if number.abs() < i128::MAX as f64 => Ok(number as i128),
        _ => Err(Stop::Null),
    };
    Ok(apply(whole(0)?, whole(1)?).ok_or(Stop::Null)?.into())
}

/// To as many decimal places as a second argument says, or none.
pub(super) fn round(call: &Call<'_>, to_whole: fn(f64) -> f64) -> Outcome {
    let (number, places) = (call.number(0)?, call.optional(1, Call::int)?.unwrap_or(0));
    let scale = 10_f64.powi(places.unsigned_abs().min(308) as i32);
    if places < 0 {
        return Ok((to_whole(number / scale) * scale).into());
    }
    if call[0].as_int().is_some() || !(number * scale).is_finite() {
        return Ok(call[0].clone());
    }
    Ok((to_whole(number * scale) / scale).into())
}

/// With a seed, each run of a statement draws the same series.
pub(super) fn random(call: &Call<'_>) -> Outcome {
    let Some(seed) = call.optional(0, Call::int)? else {
        return Ok(fastrand::f64().into());
    };
    let mut seeded = call.context.seeded.borrow_mut();
    seeded.take_if(|(own, _)| *own != seed);
    let (_, series) = seeded.get_or_insert_with(|| (seed, fastrand::Rng::with_seed(seed as u64)));
    Ok(series.f64().into())
}

/// The bits at one position, or at an array of them. The lowest is 1.
pub(super) fn mask(positions: &Value) -> Outcome<i64> {
    positions
        .as_list()
        .iter()
        .try_fold(0, |mask, position| match position {
            Value::Int(position @ 1..=64) => Ok(mask | 1 << (position - 1)),
            _ => Err(Stop::Null),
        })
}

pub(super) fn test_bits(call: &Call<'_>) -> Outcome {
    let (mask, needs_all) = (mask(&call[1])?, call.optional(2, Call::flag)?);
    let set = call.int(0)? & mask;
    Ok(Value::from(if needs_all == Some(true) {
        set == mask
    } else {
        set != 0
    }))
}

/// To the left, or to the right if the distance is negative. Zeros come in unless it rotates.
pub(super) fn shift(call: &Call<'_>) -> Outcome {
    let (bits, distance) = (call.int(0)? as u64, call.int(1)?);
    let size = u32::try_from(distance.unsigned_abs()).unwrap_or(u32::MAX);
    let shifted = match call.optional(2, Call::flag)? {
        Some(true) => bits.rotate_left(distance.rem_euclid(64) as u32),
        _ if distance < 0 => bits.unbounded_shr(size),
        _ => bits.unbounded_shl(size),
    };
    Ok((shifted as i64).into())
}
