//! Conditions, taken apart into tests of expressions of one document.

use std::cell::Cell;

use super::spans::{Span, Spans, successor};
use crate::error::Result;
use crate::evaluator::Evaluator;
use crate::functions::Like;
use crate::syntax::{Comparison, Expr, Kind, Loop, LoopKind, Operator, Range, Slot, Variable};
use crate::value::{Value, key};

/// The document's slot in a normalized expression.
pub const DOCUMENT: Slot = 0;
/// The variable of the loop that `x IN array`, or an index on a plain array, is rewritten to.
const ELEMENT: Slot = Slot::MAX / 2;
/// Each test of an element has a copy of its array's expression, so a larger one is not looked into.
const MAX_ARRAY_NODES: usize = 32;

/// A normalized expression whose values are in question.
#[derive(Debug, PartialEq)]
pub struct Subject {
    pub expr: Expr,
    /// Present if the question is about each element of it, as for an array index. It holds the
    /// parts of that index's WHEN, since only the elements that satisfy them have entries. Each
    /// part is normalized as `ARRAY part FOR .. END`.
    pub element_filter: Option<Vec<Expr>>,
}

impl Subject {
    pub fn whole(expr: Expr) -> Self {
        Self {
            expr,
            element_filter: None,
        }
    }

    /// The names that lead to it, if it is a plain path.
    pub fn path(&self) -> Option<Vec<&crate::value::Text>> {
        let (start, names) = self.expr.as_path();
        let is_plain = *start == Expr::Variable(DOCUMENT) && self.element_filter.is_none();
        (is_plain && !names.is_empty()).then_some(names)
    }
}

/// `META().id`, normalized.
pub fn document_id() -> &'static Subject {
    static ID: std::sync::LazyLock<Subject> = std::sync::LazyLock::new(|| {
        Subject::whole(Expr::Operation(Operator::Meta, vec![Expr::Variable(DOCUMENT)]).member("id"))
    });
    &ID
}

/// `ARRAY body FOR range END`
fn array_of(body: Expr, range: Range) -> Expr {
    Expr::Loop(Box::new(Loop {
        kind: LoopKind::Array,
        ranges: vec![range],
        when: None,
        name: None,
        body,
    }))
}

fn range_over(source: Expr) -> Range {
    let element = Variable {
        name: "".into(),
        slot: ELEMENT,
    };
    Range {
        position: None,
        element,
        is_deep: false,
        source,
    }
}

/// The elements of `array`, an expression of the document in `slot`.
pub fn each_element(array: &Expr, slot: Slot) -> Subject {
    let (range, body, when) = match array {
        Expr::Loop(each) if each.kind == LoopKind::Array && each.ranges.len() == 1 => {
            (each.ranges[0].clone(), each.body.clone(), each.when.clone())
        }
        _ => (range_over(array.clone()), Expr::Variable(ELEMENT), None),
    };
    let normalized = |body| array_of(body, range.clone()).normalized(&[(slot, DOCUMENT)]);
    let filter = when.map(Expr::into_conjuncts).unwrap_or_default();
    Subject {
        expr: normalized(body),
        element_filter: Some(filter.into_iter().map(normalized).collect()),
    }
}

/// The values of a subject for which a condition can be true.
pub struct Allowed {
    pub spans: Spans,
    /// Whether it is true for all of them, whatever else the document holds.
    pub is_exact: bool,
}

#[derive(Debug)]
enum Test {
    Compare(Comparison, Expr),
    In(Expr),
    Like(Expr),
    Is(Kind),
    IsTrue,
}

#[derive(Debug)]
enum Condition {
    Test(Subject, Test),
    All(Vec<Self>),
    AnyOf(Vec<Self>),
    /// Some element satisfies `inner`, whose parts are `facts`.
    Element {
        inner: Box<Self>,
        facts: Vec<Expr>,
    },
    Opaque,
}

/// One of the conditions that must all be true of a document.
#[derive(Debug)]
pub struct Conjunct {
    condition: Condition,
    /// Absent if it depends on the other terms of the row, or on an outer query.
    pub normalized: Option<Expr>,
}

/// Takes conditions apart.
struct Analysis<'a> {
    document: Slot,
    /// The loop whose body is being taken apart.
    range: Option<&'a Range>,
}

impl Analysis<'_> {
    fn subject(&self, expr: &Expr) -> Option<Subject> {
        let (expr, slot) = match self.range {
            Some(range) => (&array_of(expr.clone(), range.clone()), range.element.slot),
            None => (expr, self.document),
        };
        let is_subject = expr.mentions(slot) && expr.depends_only_on(&[self.document]);
        is_subject.then(|| Subject::whole(expr.normalized(&[(self.document, DOCUMENT)])))
    }

    /// `value`, if it is known before the document is.
    fn bound(&self, value: &Expr) -> Option<Expr> {
        let variables = self
            .range
            .into_iter()
            .flat_map(|it| it.position.iter().chain([&it.element]));
        let mut slots = variables.map(|it| it.slot).chain([self.document]);
        (!slots.any(|slot| value.mentions(slot)) && !value.is_volatile()).then(|| value.clone())
    }

    fn compare(&self, left: &Expr, comparison: Comparison, right: &Expr) -> Option<Condition> {
        let test = |subject, comparison, value| {
            let test = Test::Compare(comparison, self.bound(value)?);
            Some(Condition::Test(self.subject(subject)?, test))
        };
        let mirrored = match comparison {
            Comparison::Less => Comparison::Greater,
            Comparison::LessOrEqual => Comparison::GreaterOrEqual,
            Comparison::Greater => Comparison::Less,
            Comparison::GreaterOrEqual => Comparison::LessOrEqual,
            symmetric => symmetric,
        };
        test(left, comparison, right).or_else(|| test(right, mirrored, left))
    }

    fn some_element(&self, range: &Range, body: &Expr) -> Option<Condition> {
        let nodes = Cell::new(0);
        let is_large = |_: &_| nodes.replace(nodes.get() + 1) > MAX_ARRAY_NODES;
        if self.range.is_some() || range.source.any(&is_large) {
            return None;
        }
        let inside = Analysis {
            document: self.document,
            range: Some(range),
        };
        let facts = body.clone().into_conjuncts();
        Some(Condition::Element {
            inner: Box::new(inside.condition(body)),
            facts: facts
                .iter()
                .filter_map(|it| Some(inside.subject(it)?.expr))
                .collect(),
        })
    }

    fn has_element(&self, array: &Expr, value: &Expr) -> Option<Condition> {
        let operands = vec![Expr::Variable(ELEMENT), self.bound(value)?];
        let is_equal = Expr::Operation(Operator::Compare(Comparison::Equal), operands);
        self.some_element(&range_over(array.clone()), &is_equal)
    }

    fn operation(&self, operator: Operator, operands: &[Expr]) -> Option<Condition> {
        let each = || operands.iter().map(|it| self.condition(it)).collect();
        Some(match (operator, operands) {
            (Operator::And, _) => Condition::All(each()),
            (Operator::Or, _) => Condition::AnyOf(each()),
            (Operator::Compare(comparison), [left, right]) => {
                self.compare(left, comparison, right)?
            }
            (Operator::Between, [subject, low, high]) => Condition::All(vec![
                self.compare(subject, Comparison::GreaterOrEqual, low)?,
                self.compare(subject, Comparison::LessOrEqual, high)?,
            ]),
            (Operator::In, [subject, list]) => match self.bound(list) {
                Some(list) => Condition::Test(self.subject(subject)?, Test::In(list)),
                None => self.has_element(list, subject)?,
            },
            (Operator::Like, [subject, pattern]) => {
                Condition::Test(self.subject(subject)?, Test::Like(self.bound(pattern)?))
            }
            (Operator::Is(kind), [subject]) => {
                Condition::Test(self.subject(subject)?, Test::Is(kind))
            }
            _ => return None,
        })
    }

    fn condition(&self, expr: &Expr) -> Condition {
        let understood = match expr {
            Expr::Operation(operator, operands) => self.operation(*operator, operands),
            Expr::Call(function, arguments) if function.name() == "ARRAY_CONTAINS" => {
                self.has_element(&arguments[0], &arguments[1])
            }
            Expr::Loop(each) => match (each.kind, &each.ranges[..]) {
                (LoopKind::Any, [range]) => self.some_element(range, &each.body),
                (LoopKind::AnyAndEvery, [range]) => {
                    let any = self.some_element(range, &each.body);
                    any.map(|any| Condition::All(vec![any, Condition::Opaque]))
                }
                _ => None,
            },
            _ => self
                .subject(expr)
                .map(|subject| Condition::Test(subject, Test::IsTrue)),
        };
        understood.unwrap_or(Condition::Opaque)
    }
}

fn compared(comparison: Comparison, value: &Value) -> Allowed {
    let Span { low, high, .. } = Span::of(value);
    let (below, above) = (
        |high| Span::new(vec![key::FALSE], high),
        |low| Span::new(low, vec![key::BEYOND]),
    );
    let spans = match comparison {
        _ if !value.is_valued() => Vec::new(),
        Comparison::Equal => vec![Span::point(low)],
        Comparison::NotEqual => vec![below(low), above(high)],
        Comparison::Less => vec![below(low)],
        Comparison::LessOrEqual => vec![below(high)],
        Comparison::Greater => vec![above(high)],
        Comparison::GreaterOrEqual => vec![above(low)],
    };
    // A NULL inside a container makes a comparison unknown, though the container has its place.
    Allowed {
        spans: spans.into_iter().collect(),
        is_exact: !value.is_container(),
    }
}

fn like(pattern: &Value) -> Allowed {
    let Some(pattern) = pattern.as_text() else {
        return Allowed {
            spans: Spans::default(),
            is_exact: true,
        };
    };
    let ((prefix, rest), mut low) = (Like::new(pattern, Like::ESCAPE).split_prefix(), Vec::new());
    key::encode_prefix(&prefix, &mut low);
    let span = match rest {
        "" => Span::of(&prefix.into()),
        _ => Span::new(low.clone(), successor(&low)),
    };
    Allowed {
        spans: [span].into_iter().collect(),
        is_exact: matches!(rest, "" | "%"),
    }
}

impl Test {
    fn allowed(&self, evaluator: &mut Evaluator<'_>) -> Result<Allowed> {
        let only = |span, is_exact| Allowed {
            spans: [span].into_iter().collect(),
            is_exact,
        };
        Ok(match self {
            Self::Compare(comparison, value) => compared(*comparison, &evaluator.value(value)?),
            Self::Like(pattern) => like(&evaluator.value(pattern)?),
            Self::In(list) => {
                let list = evaluator.value(list)?;
                let known = list
                    .as_array()
                    .unwrap_or_default()
                    .iter()
                    .filter(|it| it.is_valued());
                let points = known
                    .clone()
                    .map(|it| evaluator.budget.step().map(|()| Span::of(it)));
                Allowed {
                    spans: points.collect::<Result<_>>()?,
                    is_exact: !known.clone().any(Value::is_container),
                }
            }
            Self::IsTrue => only(Span::types(key::TRUE, key::BEYOND), false),
            Self::Is(Kind::Missing) => only(Span::of(&Value::Missing), true),
            Self::Is(Kind::Null) => only(Span::of(&Value::Null), true),
            Self::Is(Kind::NotMissing) => only(Span::types(key::NULL, key::BEYOND), true),
            Self::Is(Kind::NotNull | Kind::Valued) => {
                only(Span::types(key::FALSE, key::BEYOND), true)
            }
            Self::Is(Kind::NotValued) => only(Span::types(key::MISSING, key::FALSE), true),
        })
    }
}

impl Condition {
    /// `element_filter` is the subject's, until an [`Self::Element`] has been entered.
    fn allowed(
        &self,
        subject: &Expr,
        element_filter: Option<&[Expr]>,
        evaluator: &mut Evaluator<'_>,
    ) -> Result<Option<Allowed>> {
        evaluator.budget.step()?;
        match (self, element_filter) {
            (Self::Test(own, test), None) if own.expr == *subject => {
                test.allowed(evaluator).map(Some)
            }
            (Self::Element { inner, facts }, Some(filter))
                if filter.iter().all(|it| facts.contains(it)) =>
            {
                // An array has no entry for an element that is MISSING.
                Ok(inner
                    .allowed(subject, None, evaluator)?
                    .filter(|it| !it.spans.has_missing()))
            }
            (Self::All(parts), _) => {
                let (mut common, mut is_exact) = (None::<Spans>, true);
                for part in parts {
                    match (part.allowed(subject, element_filter, evaluator)?, &common) {
                        (Some(allowed), None) => {
                            (common, is_exact) =
                                (Some(allowed.spans), is_exact && allowed.is_exact);
                        }
                        // Different elements may satisfy different parts.
                        (Some(allowed), Some(so_far)) if element_filter.is_none() => {
                            is_exact &= allowed.is_exact;
                            common = Some(so_far.intersection(&allowed.spans));
                        }
                        _ => is_exact = false,
                    }
                }
                Ok(common.map(|spans| Allowed { spans, is_exact }))
            }
            (Self::AnyOf(parts), _) => {
                let (mut spans, mut is_exact) = (Vec::new(), true);
                let mut held = evaluator.budget.claim("planning");
                for part in parts {
                    let Some(allowed) = part.allowed(subject, element_filter, evaluator)? else {
                        return Ok(None);
                    };
                    held.grow(
                        allowed
                            .spans
                            .iter()
                            .map(|it| size_of::<Span>() + 2 * it.low.len())
                            .sum(),
                    )?;
                    is_exact &= allowed.is_exact;
                    spans.extend(allowed.spans.into_vec());
                }
                Ok(Some(Allowed {
                    spans: spans.into_iter().collect(),
                    is_exact,
                }))
            }
            _ => Ok(None),
        }
    }

    /// Whether it can be true where `subject` is MISSING. `None` if it leaves the subject free.
    fn allows_missing(&self, subject: &Expr) -> Option<bool> {
        match self {
            Self::Test(own, test) if own.expr == *subject => {
                Some(matches!(test, Test::Is(Kind::Missing | Kind::NotValued)))
            }
            Self::All(parts) => (parts.iter().filter_map(|it| it.allows_missing(subject)))
                .reduce(|one, other| one && other),
            Self::AnyOf(parts) => {
                (parts.iter()).try_fold(false, |any, it| Some(it.allows_missing(subject)? || any))
            }
            _ => None,
        }
    }

    fn first_test(&self) -> Option<(&Subject, &Test)> {
        match self {
            Self::Test(subject, test) => Some((subject, test)),
            Self::All(parts) | Self::AnyOf(parts) => parts.iter().find_map(Self::first_test),
            Self::Element { .. } | Self::Opaque => None,
        }
    }
}

impl Conjunct {
    /// One from which nothing can be learned.
    pub fn opaque() -> Self {
        Self {
            condition: Condition::Opaque,
            normalized: None,
        }
    }

    /// `document` is the slot of the document that `expr` is about.
    pub fn new(expr: &Expr, document: Slot) -> Self {
        let is_alone = expr.depends_only_on(&[document]);
        Self {
            condition: Analysis {
                document,
                range: None,
            }
            .condition(expr),
            normalized: is_alone.then(|| expr.normalized(&[(document, DOCUMENT)])),
        }
    }

    /// `None` if it leaves the subject free.
    pub fn allowed(
        &self,
        subject: &Subject,
        evaluator: &mut Evaluator<'_>,
    ) -> Result<Option<Allowed>> {
        (self.condition).allowed(&subject.expr, subject.element_filter.as_deref(), evaluator)
    }

    /// The first thing that it tests, other than elements.
    pub fn subject(&self) -> Option<&Subject> {
        self.condition.first_test().map(|(subject, _)| subject)
    }

    /// Whether it can be true where its [subject](Self::subject) is MISSING. `None` if it does not
    /// restrict that subject, as when the other side of an OR tests something else.
    pub fn allows_missing(&self) -> Option<bool> {
        self.condition.allows_missing(&self.subject()?.expr)
    }

    pub fn is_equality(&self) -> bool {
        matches!(
            self.condition.first_test(),
            Some((_, Test::Compare(Comparison::Equal, _) | Test::In(_)))
        )
    }

    /// The normalized `ARRAY .. END` whose elements it tests, if an index on them could serve it.
    pub fn element_subject(&self) -> Option<&Expr> {
        match &self.condition {
            Condition::Element { inner, .. } => {
                let subject = &inner.first_test()?.0.expr;
                (inner.allows_missing(subject) == Some(false)).then_some(subject)
            }
            _ => None,
        }
    }
}
