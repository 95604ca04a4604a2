//! What operators act on: literals, names, calls, constructors and loops, and paths into them.

use super::cursor::Parser;
use super::lexer::Kind;
use crate::error::Result;
use crate::functions;
use crate::syntax::{
    Aggregate, AggregateKind, Expr, Loop, LoopKind, Operator, Range, Spread, Subquery, Variable,
};
use crate::value::Value;

const AGGREGATES: [(&str, AggregateKind); 17] = [
    ("COUNT", AggregateKind::Count),
    ("COUNTN", AggregateKind::CountNumbers),
    ("SUM", AggregateKind::Sum),
    ("AVG", AggregateKind::Average),
    ("MEAN", AggregateKind::Average),
    ("MIN", AggregateKind::Min),
    ("MAX", AggregateKind::Max),
    ("ARRAY_AGG", AggregateKind::Array),
    ("MEDIAN", AggregateKind::Median),
    ("STDDEV", AggregateKind::Deviation(Spread::SampleOrZero)),
    ("STDDEV_POP", AggregateKind::Deviation(Spread::Population)),
    ("STDDEV_SAMP", AggregateKind::Deviation(Spread::Sample)),
    ("VARIANCE", AggregateKind::Variance(Spread::SampleOrZero)),
    ("VARIANCE_POP", AggregateKind::Variance(Spread::Population)),
    ("VAR_POP", AggregateKind::Variance(Spread::Population)),
    ("VARIANCE_SAMP", AggregateKind::Variance(Spread::Sample)),
    ("VAR_SAMP", AggregateKind::Variance(Spread::Sample)),
];

const WINDOWS: &str = "a window function other than COUNT(*) OVER ()";

/// Functions of Couchbase's that are refused, and what each is part of.
const UNSUPPORTED: [(&str, &str); 5] = [
    (
        "ROW_NUMBER RANK DENSE_RANK PERCENT_RANK CUME_DIST NTILE LAG LEAD FIRST_VALUE LAST_VALUE NTH_VALUE RATIO_TO_REPORT",
        WINDOWS,
    ),
    (
        "SEARCH SEARCH_META SEARCH_SCORE TOKENS HAS_TOKEN CONTAINS_TOKEN CONTAINS_TOKEN_LIKE CONTAINS_TOKEN_REGEXP",
        "text search",
    ),
    (
        "VECTOR_DISTANCE APPROX_VECTOR_DISTANCE ANN_DISTANCE KNN_DISTANCE",
        "vector search",
    ),
    ("CURL", "calling another server"),
    ("FLATTEN_KEYS", "an array index on several keys"),
];

/// Large literals are made once, and not for each row.
fn array_of(elements: Vec<Expr>) -> Expr {
    match constants(&elements) {
        Some(values) => Expr::Constant(Value::array(values)),
        None => Expr::Operation(Operator::Array, elements),
    }
}

fn constants(operands: &[Expr]) -> Option<Vec<Value>> {
    let constant = |operand: &Expr| match operand {
        Expr::Constant(value) => Some(value.clone()),
        _ => None,
    };
    operands.iter().map(constant).collect()
}

impl Parser<'_> {
    /// A value, and any members, elements and slices of it. It stops before `.*`.
    pub fn operand(&mut self) -> Result<Expr> {
        let mut expr = self.primary()?;
        loop {
            if !self.is_at(1, "*") && self.take(".") {
                expr = self.member_of(expr)?;
            } else if self.take("[") {
                expr = self.element_of(expr)?;
            } else {
                return Ok(expr);
            }
            self.deepen(1)?;
        }
    }

    fn member_of(&mut self, object: Expr) -> Result<Expr> {
        if let Kind::Quoted(name, true) = self.peek(0).kind.clone() {
            self.advance();
            let name = Expr::Constant(Value::Text(name));
            return Ok(Expr::Operation(
                Operator::MemberInAnyCase,
                vec![object, name],
            ));
        }
        let Some(close) = self.choose(&[("[", "]"), ("(", ")")]) else {
            return Ok(object.member(self.any_word("the name of a member")?));
        };
        let name = self.expr()?;
        self.expect(close)?;
        Ok(Expr::Operation(
            Operator::ComputedMember,
            vec![object, name],
        ))
    }

    fn element_of(&mut self, array: Expr) -> Result<Expr> {
        if self.take_all(&["*", "]"]) {
            let star = functions::find("ARRAY_STAR").expect("it is in the table");
            return Ok(Expr::Call(star, vec![array]));
        }
        let start = if self.is(":") {
            Expr::Constant(Value::Int(0))
        } else {
            self.expr()?
        };
        let (mut operands, is_slice) = (vec![array, start], self.take(":"));
        if is_slice && !self.is("]") {
            operands.push(self.expr()?);
        }
        self.expect("]")?;
        Ok(Expr::Operation(
            if is_slice {
                Operator::Slice
            } else {
                Operator::Element
            },
            operands,
        ))
    }

    fn primary(&mut self) -> Result<Expr> {
        let token = self.peek(0);
        let simple = match &token.kind {
            Kind::Literal(value) => Expr::Constant(value.clone()),
            Kind::Parameter => Expr::Parameter(token.text[1..].into()),
            _ if self.is("?") => {
                self.anonymous_parameters += 1;
                Expr::Parameter(self.anonymous_parameters.to_string().into())
            }
            _ if self.is("NULL") => Expr::Constant(Value::Null),
            _ if self.is("MISSING") => Expr::Constant(Value::Missing),
            _ if self.is("TRUE") || self.is("FALSE") => Expr::Constant(self.is("TRUE").into()),
            _ => return self.compound(),
        };
        self.advance();
        Ok(simple)
    }

    fn compound(&mut self) -> Result<Expr> {
        if self.take("(") {
            return self.bracketed();
        }
        if self.take("[") {
            return self.list_until("]", Self::expr).map(array_of);
        }
        if self.take("{") {
            return self.object();
        }
        if self.take("CASE") {
            return self.case();
        }
        if let Some(kind) = self.loop_kind() {
            return self.loop_of(kind);
        }
        if (self.is("NEXT") || self.is("PREV")) && self.is_at(1, "VALUE")
            || (self.is("NEXTVAL") || self.is("PREVVAL")) && self.is_at(1, "FOR")
        {
            return Err(self.unsupported("a sequence"));
        }
        if self.is_at(1, "(") && matches!(self.peek(0).kind, Kind::Word) {
            return self.call();
        }
        let is_quoted = matches!(self.peek(0).kind, Kind::Quoted(..));
        let name = self.name("an expression")?;
        Ok(Expr::Name { name, is_quoted })
    }

    /// What follows an opening bracket.
    fn bracketed(&mut self) -> Result<Expr> {
        let subquery = |query| {
            Expr::Subquery(Box::new(Subquery {
                query,
                result: None,
            }))
        };
        let inner = if self.starts_query(0) {
            subquery(self.query()?)
        } else {
            match self.expr()? {
                Expr::Subquery(first) if !self.is(")") => {
                    self.deepen(1)?;
                    subquery(self.rest_of_query(first.query, true)?)
                }
                other => other,
            }
        };
        self.expect(")").map(|()| inner)
    }

    fn object(&mut self) -> Result<Expr> {
        let members = self.list_until("}", |this| {
            let first = this.expr()?;
            if this.take(":") {
                return Ok([first, this.expr()?]);
            }
            let name = first.implied_name().ok_or_else(|| this.expected("':'"))?;
            Ok([Expr::Constant(Value::Text(name.clone())), first])
        })?;
        let operands: Vec<_> = members.into_iter().flatten().collect();
        let literal = constants(&operands).and_then(|values| {
            let members = values.as_chunks().0.iter().map(|[name, value]| match name {
                Value::Text(name) => Some((name.clone(), value.clone())),
                _ => None,
            });
            members.collect()
        });
        Ok(match literal {
            Some(members) => Expr::Constant(Value::object(members)),
            None => Expr::Operation(Operator::Object, operands),
        })
    }

    fn case(&mut self) -> Result<Expr> {
        let (operator, mut operands) = if self.is("WHEN") {
            (Operator::Case, Vec::new())
        } else {
            (Operator::CaseOf, vec![self.expr()?])
        };
        while operands.len() < 2 || self.is("WHEN") {
            for keyword in ["WHEN", "THEN"] {
                self.expect(keyword)?;
                operands.push(self.expr()?);
            }
        }
        operands.push((self.after("ELSE", Self::expr)?).unwrap_or(Expr::Constant(Value::Null)));
        self.expect("END")
            .map(|()| Expr::Operation(operator, operands))
    }

    fn loop_kind(&mut self) -> Option<LoopKind> {
        let kind = self.choose(&[
            ("ANY", LoopKind::Any),
            ("SOME", LoopKind::Any),
            ("EVERY", LoopKind::Every),
            ("ARRAY", LoopKind::Array),
            ("FIRST", LoopKind::First),
            ("OBJECT", LoopKind::Object),
        ])?;
        let is_both = kind == LoopKind::Any && self.take_all(&["AND", "EVERY"]);
        Some(if is_both { LoopKind::AnyAndEvery } else { kind })
    }

    fn loop_of(&mut self, kind: LoopKind) -> Result<Expr> {
        self.descend(2)?;
        let (mut name, mut when) = (None, None);
        let (ranges, body);
        if matches!(
            kind,
            LoopKind::Any | LoopKind::Every | LoopKind::AnyAndEvery
        ) {
            ranges = self.ranges()?;
            self.expect("SATISFIES")?;
            body = self.expr()?;
        } else {
            if kind == LoopKind::Object {
                name = Some(self.expr()?);
                self.expect(":")?;
            }
            body = self.expr()?;
            self.expect("FOR")?;
            ranges = self.ranges()?;
            when = self.after("WHEN", Self::expr)?;
        }
        self.expect("END")?;
        Ok(Expr::Loop(Box::new(Loop {
            kind,
            ranges,
            when,
            name,
            body,
        })))
    }

    pub fn ranges(&mut self) -> Result<Vec<Range>> {
        let variable = |this: &mut Self| this.name("the name of a variable").map(Variable::named);
        self.list(|this| {
            let (mut position, mut element) = (None, variable(this)?);
            if this.take(":") {
                position = Some(std::mem::replace(&mut element, variable(this)?));
            }
            let is_deep = this.choose(&[("IN", false), ("WITHIN", true)]);
            Ok(Range {
                position,
                element,
                is_deep: is_deep.ok_or_else(|| this.expected("IN or WITHIN"))?,
                source: this.expr()?,
            })
        })
    }

    fn call(&mut self) -> Result<Expr> {
        let name = self.peek(0).text;
        if let Some(kind) = self.choose(&AGGREGATES) {
            return self.aggregate(kind);
        }
        let (is_meta, function) = (self.is("META"), functions::find(name));
        if !is_meta && function.is_none() {
            let has_it = |names: &str| names.split(' ').any(|it| it.eq_ignore_ascii_case(name));
            return Err(match UNSUPPORTED.iter().find(|(names, _)| has_it(names)) {
                Some((_, what)) => self.unsupported(format!("{what} ({name})")),
                None => self.error(format!(
                    "there is no function {name:.50}, and user-defined functions are not supported"
                )),
            });
        }
        self.advance();
        self.advance();
        let arguments = self.list_until(")", Self::expr)?;
        let allowed = function.map_or(0..=1, |it| it.arguments.clone());
        if !allowed.contains(&arguments.len()) {
            let wanted = match allowed.into_inner() {
                (least, usize::MAX) => format!("{least} or more arguments"),
                (1, 1) => "1 argument".to_owned(),
                (least, most) if least == most => format!("{least} arguments"),
                (least, most) => format!("{least} to {most} arguments"),
            };
            return Err(self.error(format!("{name} takes {wanted}, not {}", arguments.len())));
        }
        Ok(match function {
            Some(function) => Expr::Call(function, arguments),
            None => Expr::Operation(Operator::Meta, arguments),
        })
    }

    fn aggregate(&mut self, kind: AggregateKind) -> Result<Expr> {
        self.expect("(")?;
        let is_distinct = self.choose(&[("DISTINCT", true), ("ALL", false)]) == Some(true);
        let mut argument = Expr::Constant(true.into());
        if kind != AggregateKind::Count || is_distinct || !self.take("*") {
            argument = self.expr()?;
            if kind == AggregateKind::Count {
                self.take_all(&[".", "*"]);
            }
        }
        self.expect(")")?;
        let mut filter = None;
        if self.take_all(&["FILTER", "(", "WHERE"]) {
            filter = Some(self.expr()?);
            self.expect(")")?;
        }
        let aggregate = Aggregate {
            kind,
            is_distinct,
            argument,
            filter,
        };
        if !self.is("OVER") {
            return Ok(Expr::Aggregate(Box::new(aggregate)));
        }
        if aggregate.counts_rows() && self.take_all(&["OVER", "(", ")"]) {
            return Ok(Expr::Total);
        }
        Err(self.unsupported(WINDOWS))
    }
}
