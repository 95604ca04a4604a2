//! Comparing values: the total order that sorts use, and the operators, which may not know.

use std::cmp::Ordering;

use super::{Value, key, unknown_among};

impl Value {
    /// The order of ORDER BY and of indexes. NaN is the least number, and equals itself.
    pub(crate) fn collate(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Int(one), Self::Int(other)) => one.cmp(other),
            (Self::Text(one), Self::Text(other)) => one.cmp(other),
            (Self::Binary(one), Self::Binary(other)) => one.cmp(other),
            (Self::Int(_) | Self::Float(_), Self::Int(_) | Self::Float(_)) => {
                key::number_parts(self).cmp(&key::number_parts(other))
            }
            (Self::Array(_), Self::Array(_)) | (Self::Object(_), Self::Object(_)) => {
                let collated = self.compare_parts(other, |one, other| Ok(one.collate(other)));
                collated.unwrap_or(Ordering::Equal)
            }
            _ => key::tag(self).cmp(&key::tag(other)),
        }
    }

    /// The order that `<` asks about, or the MISSING or NULL that leaves it undecided.
    #[inline]
    pub(crate) fn compare(&self, other: &Self) -> Result<Ordering, Self> {
        match (self, other) {
            (Self::Array(_), Self::Array(_)) | (Self::Object(_), Self::Object(_)) => {
                self.compare_parts(other, Self::compare)
            }
            _ => unknown_among([self, other]).map_or_else(|| Ok(self.collate(other)), Err),
        }
    }

    /// Orders two arrays, or two objects, by the first of their parts that differ.
    fn compare_parts(
        &self,
        other: &Self,
        compare: fn(&Self, &Self) -> Result<Ordering, Self>,
    ) -> Result<Ordering, Self> {
        let differs = |order: &Result<Ordering, Self>| !matches!(order, Ok(Ordering::Equal));
        if let (Some(one), Some(other)) = (self.as_object(), other.as_object()) {
            let by_count = one.members().len().cmp(&other.members().len());
            if by_count.is_ne() {
                return Ok(by_count);
            }
            let pairs = one.sorted().into_iter().zip(other.sorted());
            let mut orders = pairs.map(|(one, other)| match one.0.cmp(&other.0) {
                Ordering::Equal => compare(&one.1, &other.1),
                by_name => Ok(by_name),
            });
            return orders.find(differs).unwrap_or(Ok(by_count));
        }
        let [one, other] = [self, other].map(|it| it.as_array().unwrap_or_default());
        let mut orders = one
            .iter()
            .zip(other)
            .map(|(one, other)| compare(one, other));
        orders
            .find(differs)
            .unwrap_or(Ok(one.len().cmp(&other.len())))
    }

    /// What `=` gives.
    #[inline]
    pub(crate) fn equals(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Array(one), Self::Array(other)) => {
                let (one, other) = (one.elements(), other.elements());
                if one.len() != other.len() {
                    return false.into();
                }
                all_equal(one.iter().zip(other))
            }
            (Self::Object(one), Self::Object(other)) => {
                let (one, other) = (one.sorted(), other.sorted());
                if !one.iter().map(|it| &it.0).eq(other.iter().map(|it| &it.0)) {
                    return false.into();
                }
                all_equal(one.iter().zip(other).map(|(one, other)| (&one.1, &other.1)))
            }
            _ => unknown_among([self, other]).unwrap_or_else(|| (self == other).into()),
        }
    }
}

fn all_equal<'a>(pairs: impl Iterator<Item = (&'a Value, &'a Value)>) -> Value {
    let mut outcome = Value::Bool(true);
    for (one, other) in pairs {
        match one.equals(other) {
            Value::Bool(true) => {}
            Value::Bool(false) => return false.into(),
            unknown => outcome = unknown_among([&outcome, &unknown]).unwrap_or(unknown),
        }
    }
    outcome
}

/// Whether they sort as one, as for DISTINCT. NULL is the same as NULL here.
impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.collate(other).is_eq()
    }
}
