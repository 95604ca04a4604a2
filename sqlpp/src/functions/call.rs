//! What a function is, and how it reads its arguments.

use std::cell::{OnceCell, RefCell};
use std::fmt;
use std::ops::{Deref, RangeInclusive};
use std::rc::Rc;

use foldhash::HashMap;
use regex::Regex;

use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::value::{Container, Member, Value, unknown_among};

pub struct Function {
    /// Its name and any others that it goes by, with spaces between.
    pub names: &'static str,
    pub arguments: RangeInclusive<usize>,
    pub purity: Purity,
    pub(super) unknowns: Unknowns,
    pub(super) body: fn(&Call<'_>) -> Outcome,
}

/// What a function's result depends on, besides its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purity {
    Pure,
    /// The time, which is the same throughout one run of a statement.
    PerStatement,
    /// Chance or the clock, so each call may give another result.
    Volatile,
}

/// Which unknown arguments decide the result without the body being called.
#[derive(Clone, Copy)]
pub(super) enum Unknowns {
    MissingAndNull,
    Missing,
    Neither,
}

/// Why a body gave no value.
pub(super) enum Stop {
    /// An argument has the wrong type or is out of range, which makes the result NULL.
    Null,
    Missing,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) type Outcome<T = Value> = Result<T, Stop>;

/// Milliseconds since 1970.
pub(super) fn clock() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// What the calls of one run share.
pub struct Context<'a> {
    pub budget: &'a Budget,
    began_ms: OnceCell<i64>,
    /// What RANDOM draws from, with the latest seed that it was given.
    pub(super) seeded: RefCell<Option<(i64, fastrand::Rng)>>,
    pub(super) regexps: RefCell<HashMap<String, Rc<Regex>>>,
}

impl<'a> Context<'a> {
    pub fn new(budget: &'a Budget) -> Self {
        Self {
            budget,
            began_ms: OnceCell::new(),
            seeded: RefCell::default(),
            regexps: RefCell::default(),
        }
    }

    /// What NOW gives: the time at which this run first asked for it.
    pub fn began_ms(&self) -> i64 {
        *self.began_ms.get_or_init(clock)
    }

    /// Has a share use the time of the node that was asked.
    pub fn began_at(&mut self, began_ms: i64) {
        self.began_ms = began_ms.into();
    }
}

impl Function {
    pub fn name(&self) -> &'static str {
        self.names.split(' ').next().unwrap_or_default()
    }

    pub fn call(&self, arguments: &[Value], context: &Context<'_>) -> Result<Value> {
        match (self.unknowns, unknown_among(arguments)) {
            (Unknowns::MissingAndNull, Some(unknown))
            | (Unknowns::Missing, Some(unknown @ Value::Missing)) => return Ok(unknown),
            _ => {}
        }
        match (self.body)(&Call { arguments, context }) {
            Ok(value) => context.budget.admit(value),
            Err(Stop::Null) => Ok(Value::Null),
            Err(Stop::Missing) => Ok(Value::Missing),
            Err(Stop::Failed(error)) => Err(error),
        }
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.names == other.names
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

/// The arguments of one call. There are as many as the function's entry allows.
pub(super) struct Call<'a> {
    arguments: &'a [Value],
    pub context: &'a Context<'a>,
}

impl Deref for Call<'_> {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        self.arguments
    }
}

impl<'a> Call<'a> {
    fn typed<T>(&self, place: usize, read: impl FnOnce(&'a Value) -> Option<T>) -> Outcome<T> {
        match &self.arguments[place] {
            Value::Missing => Err(Stop::Missing),
            value => read(value).ok_or(Stop::Null),
        }
    }

    pub fn text(&self, place: usize) -> Outcome<&'a str> {
        self.typed(place, Value::as_text)
    }

    pub fn number(&self, place: usize) -> Outcome<f64> {
        self.typed(place, Value::as_number)
    }

    pub fn int(&self, place: usize) -> Outcome<i64> {
        self.typed(place, Value::as_int)
    }

    /// A whole number that is not negative.
    pub fn count(&self, place: usize) -> Outcome<usize> {
        usize::try_from(self.int(place)?).map_err(|_| Stop::Null)
    }

    pub fn flag(&self, place: usize) -> Outcome<bool> {
        self.typed(place, |value| match value {
            Value::Bool(truth) => Some(*truth),
            _ => None,
        })
    }

    pub fn array(&self, place: usize) -> Outcome<&'a [Value]> {
        self.typed(place, Value::as_array)
    }

    pub fn object(&self, place: usize) -> Outcome<&'a Container<Member>> {
        self.typed(place, Value::as_object)
    }

    /// An argument that may be left out.
    pub fn optional<T>(
        &self,
        place: usize,
        read: fn(&Self, usize) -> Outcome<T>,
    ) -> Outcome<Option<T>> {
        (place < self.len()).then(|| read(self, place)).transpose()
    }

    /// Every argument from `first` on.
    pub fn each<T>(&self, first: usize, read: fn(&Self, usize) -> Outcome<T>) -> Outcome<Vec<T>> {
        (first..self.len()).map(|place| read(self, place)).collect()
    }

    /// An optional limit on replacements, where a negative one is none.
    pub fn limit(&self, place: usize) -> Outcome<usize> {
        let limit = self.optional(place, Self::int)?;
        Ok(limit
            .and_then(|it| it.try_into().ok())
            .unwrap_or(usize::MAX))
    }

    /// Refuses a result of `count` parts of `bytes` each, before it is made.
    pub fn check_size(&self, count: usize, bytes: usize) -> Outcome<()> {
        Ok(self
            .context
            .budget
            .check_size(count.saturating_mul(bytes))?)
    }

    /// An array of however many elements come, as long as it stays within the limits.
    pub fn collect(&self, elements: impl IntoIterator<Item = impl Into<Value>>) -> Outcome {
        let (budget, mut kept) = (self.context.budget, Vec::new());
        let mut held = budget.claim("an array");
        for element in elements {
            let element = element.into();
            budget.step()?;
            held.add_part(&element)?;
            kept.push(element);
        }
        Ok(Value::array(kept))
    }
}
