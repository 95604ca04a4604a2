//! SELECT and its clauses.

use super::cursor::Parser;
use crate::error::Result;
use crate::syntax::{
    Body, Comparison, Expr, Grouping, Item, Join, Let, Operator, Path, Projection, Query, Rows,
    Select, SetKind, SetOperation, SortTerm, Source, SystemKeyspace, Term, Variable,
};
use crate::value::Text;

/// What a query, a term of FROM and a set operation add to the depth, by their use of the stack.
const QUERY_LEVELS: usize = 8;
const TERM_LEVELS: usize = 4;
const SET_LEVELS: usize = 2;

const SET_KINDS: [(&str, SetKind); 3] = [
    ("UNION", SetKind::Union),
    ("INTERSECT", SetKind::Intersect),
    ("EXCEPT", SetKind::Except),
];

fn query_of(body: Body) -> Query {
    Query {
        with: Vec::new(),
        body,
        order: Vec::new(),
        limit: None,
        offset: None,
    }
}

pub fn term_of(source: Source, name: Text) -> Term {
    Term {
        source,
        variable: Variable::named(name),
        has_explicit_alias: false,
        join: Join::Pair,
        is_outer: false,
        keys: None,
        on: Vec::new(),
        filter: Vec::new(),
    }
}

impl Parser<'_> {
    pub fn starts_query(&self, ahead: usize) -> bool {
        ["SELECT", "FROM", "WITH"]
            .iter()
            .any(|word| self.is_at(ahead, word))
    }

    pub fn query(&mut self) -> Result<Query> {
        self.nested(QUERY_LEVELS, |this| {
            let with = this.after("WITH", Self::with)?.unwrap_or_default();
            let is_bracketed = this.is("(");
            let first = this.set_operand()?;
            let mut query = this.rest_of_query(first, is_bracketed)?;
            query.with.splice(..0, with);
            Ok(query)
        })
    }

    fn with(&mut self) -> Result<Vec<Let>> {
        if self.is("RECURSIVE") {
            return Err(self.unsupported("WITH RECURSIVE"));
        }
        self.list(|this| {
            let variable = Variable::named(this.name("a name")?);
            this.expect("AS")?;
            Ok(Let {
                variable,
                value: this.expr()?,
            })
        })
    }

    /// Any set operations that follow `query`, and then ORDER BY, LIMIT and OFFSET.
    pub fn rest_of_query(&mut self, mut query: Query, mut is_bracketed: bool) -> Result<Query> {
        while let Some(kind) = self.choose(&SET_KINDS) {
            self.deepen(SET_LEVELS)?;
            let keeps_repeats = self.choose(&[("ALL", true), ("DISTINCT", false)]) == Some(true);
            let (left, right) = (query, self.nested(SET_LEVELS, Self::set_operand)?);
            let set = SetOperation {
                kind,
                keeps_repeats,
                left,
                right,
                row: 0,
            };
            (query, is_bracketed) = (query_of(Body::Set(Box::new(set))), false);
        }
        let has_clauses =
            !query.order.is_empty() || query.limit.is_some() || query.offset.is_some();
        if is_bracketed && has_clauses {
            return Ok(query);
        }
        if self.take("ORDER") {
            self.expect("BY")?;
            query.order = self.list(Self::sort_term)?;
        }
        query.offset = self.after("OFFSET", Self::expr)?;
        query.limit = self.after("LIMIT", Self::expr)?;
        if query.offset.is_none() {
            query.offset = self.after("OFFSET", Self::expr)?;
        }
        Ok(query)
    }

    fn sort_term(&mut self) -> Result<SortTerm> {
        let expr = self.expr()?;
        let is_descending = self.choose(&[("DESC", true), ("ASC", false)]) == Some(true);
        let are_last = self.after("NULLS", |this| {
            (this.choose(&[("FIRST", false), ("LAST", true)]))
                .ok_or_else(|| this.expected("FIRST or LAST"))
        })?;
        let moves_unknowns = are_last.is_some_and(|are_last| are_last != is_descending);
        Ok(SortTerm {
            expr,
            is_descending,
            moves_unknowns,
        })
    }

    fn set_operand(&mut self) -> Result<Query> {
        if self.take("(") {
            let query = self.query()?;
            return self.expect(")").map(|()| query);
        }
        let starts_with_from = self.is("FROM");
        let clauses = starts_with_from.then(|| self.clauses()).transpose()?;
        self.expect("SELECT")?;
        let is_distinct = self.choose(&[("DISTINCT", true), ("ALL", false)]) == Some(true);
        let projection = self.projection()?;
        let (rows, grouping) = clauses.map_or_else(|| self.clauses(), Ok)?;
        let select = Select {
            rows,
            grouping,
            total: None,
            projection,
            is_distinct,
        };
        Ok(query_of(Body::Select(Box::new(select))))
    }

    pub fn projection(&mut self) -> Result<Projection> {
        let is_raw = self.take_any(&["RAW", "VALUE", "ELEMENT"]);
        let (mut items, mut has_star, mut unnamed) = (Vec::new(), false, 0);
        loop {
            if !is_raw && self.take("*") {
                has_star = true;
            } else {
                let expr = self.expr()?;
                let is_spread = !is_raw && self.take_all(&[".", "*"]);
                let alias = if is_spread { None } else { self.alias()? };
                let has_explicit_alias = alias.is_some();
                let name = (!is_spread).then(|| {
                    alias
                        .or_else(|| expr.implied_name().cloned())
                        .unwrap_or_else(|| {
                            unnamed += 1;
                            format!("${unnamed}").into()
                        })
                });
                items.push(Item {
                    expr,
                    name,
                    has_explicit_alias,
                    slot: None,
                });
            }
            if is_raw || !self.take(",") {
                return Ok(Projection {
                    items,
                    is_raw,
                    has_star,
                });
            }
        }
    }

    /// From FROM to HAVING.
    fn clauses(&mut self) -> Result<(Rows, Option<Grouping>)> {
        let terms = self.after("FROM", Self::terms)?.unwrap_or_default();
        let rows = self.rows_of(terms)?;
        if !["GROUP", "LETTING", "HAVING"]
            .iter()
            .any(|word| self.is(word))
        {
            return Ok((rows, None));
        }
        let mut grouping = Grouping::default();
        if self.take("GROUP") {
            self.expect("BY")?;
            grouping.keys = self.list(|this| {
                let value = this.expr()?;
                let variable = Variable::named(this.alias()?.unwrap_or_default());
                Ok(Let { variable, value })
            })?;
            if self.is("GROUP") {
                return Err(self.unsupported("GROUP AS"));
            }
        }
        grouping.letting = self.lets("LETTING")?;
        grouping.having = self.after("HAVING", Self::expr)?;
        Ok((rows, Some(grouping)))
    }

    /// LET and WHERE.
    pub fn rows_of(&mut self, terms: Vec<Term>) -> Result<Rows> {
        let lets = self.lets("LET")?;
        let filter = self.after("WHERE", Self::expr)?;
        Ok(Rows {
            terms,
            lets,
            filter: filter.map(Expr::into_conjuncts).unwrap_or_default(),
        })
    }

    pub fn lets(&mut self, keyword: &str) -> Result<Vec<Let>> {
        let binding = |this: &mut Self| {
            let variable = Variable::named(this.name("the name of a variable")?);
            this.expect("=")?;
            Ok(Let {
                variable,
                value: this.expr()?,
            })
        };
        Ok((self.after(keyword, |this| this.list(binding))?).unwrap_or_default())
    }

    fn terms(&mut self) -> Result<Vec<Term>> {
        let mut terms = vec![self.term()?];
        loop {
            if self.is("RIGHT") || self.is("FULL") {
                return Err(self.unsupported(format!("{} JOIN", self.peek(0).text.to_uppercase())));
            }
            let is_product = self.take(",") || self.take_all(&["CROSS", "JOIN"]);
            let is_outer = self.choose(&[("LEFT", true), ("INNER", false)]);
            if is_outer == Some(true) {
                self.take("OUTER");
            }
            let joins = [
                ("JOIN", Join::Pair),
                ("NEST", Join::Nest),
                ("UNNEST", Join::Unnest),
                ("FLATTEN", Join::Unnest),
            ];
            let join = match is_product
                .then_some(Join::Pair)
                .or_else(|| self.choose(&joins))
            {
                Some(join) => join,
                None if is_outer.is_some() => return Err(self.expected("JOIN, NEST or UNNEST")),
                None => return Ok(terms),
            };
            self.descend(TERM_LEVELS)?;
            let mut term = self.term()?;
            (term.join, term.is_outer) = (join, is_outer == Some(true));
            if !is_product && join != Join::Unnest {
                self.expect("ON")?;
                self.join_condition(&mut term)?;
            }
            terms.push(term);
        }
    }

    /// What follows ON.
    pub fn join_condition(&mut self, term: &mut Term) -> Result<()> {
        let is_followed = |this: &Self| ![".", "="].iter().any(|it| this.is_at(1, it));
        self.take("PRIMARY");
        if !is_followed(self) || !self.take_any(&["KEYS", "KEY"]) {
            term.on = self.expr()?.into_conjuncts();
            return Ok(());
        }
        let keys = self.expr()?;
        if let Some(left) = self.after("FOR", |this| this.name("an alias"))? {
            let id = Expr::Operation(Operator::Meta, vec![Expr::bare_name(left)]).member("id");
            term.on = vec![Expr::Operation(
                Operator::Compare(Comparison::Equal),
                vec![keys, id],
            )];
        } else if term.keys.replace(keys).is_some() {
            return Err(self.error("a term cannot have both USE KEYS and ON KEYS"));
        }
        Ok(())
    }

    /// A keyspace or an expression, with its alias and any USE.
    pub fn term(&mut self) -> Result<Term> {
        if self.is("LATERAL") && self.is_at(1, "(") {
            self.advance();
        }
        if self.is_at(1, ":") {
            let term = self.keyspace()?;
            return self.rest_of_term(term);
        }
        let source = self.nested(1, Self::operand)?;
        self.refuse_hyphen()?;
        let name = source.implied_name().cloned().unwrap_or_default();
        let term = self.rest_of_term(term_of(Source::Expr(source), name))?;
        if term.variable.name.is_empty() {
            return Err(self.expected("an alias for this term"));
        }
        Ok(term)
    }

    fn refuse_hyphen(&self) -> Result<()> {
        if self.is("-") {
            return Err(self.error("a name with a hyphen needs backticks, as in `beer-sample`"));
        }
        Ok(())
    }

    pub fn keyspace(&mut self) -> Result<Term> {
        if self.take_all(&["system", ":"]) {
            let name = self.any_word("the name of a system keyspace")?;
            let keyspace = match &*name.to_ascii_lowercase() {
                "indexes" => SystemKeyspace::Indexes,
                "keyspaces" => SystemKeyspace::Keyspaces,
                _ => return Err(self.unsupported(format!("system:{name:.50}"))),
            };
            return Ok(term_of(Source::System(keyspace), name));
        }
        let path = self.path()?;
        let name = path.parts.last().cloned().unwrap_or_default();
        Ok(term_of(Source::Path(path), name))
    }

    pub fn path(&mut self) -> Result<Path> {
        let is_absolute = self.is_at(1, ":");
        if is_absolute && !self.take_all(&["default", ":"]) && !self.take_all(&["`default`", ":"]) {
            return Err(self.expected("the namespace default"));
        }
        let mut parts = vec![self.name("the name of a keyspace")?];
        while self.take(".") {
            parts.push(self.any_word("a name")?);
        }
        self.refuse_hyphen().map(|()| Path { parts, is_absolute })
    }

    /// An alias, and USE.
    pub fn rest_of_term(&mut self, mut term: Term) -> Result<Term> {
        if let Some(alias) = self.alias()? {
            (term.variable.name, term.has_explicit_alias) = (alias, true);
        }
        let mut needs_hint = self.take("USE");
        while needs_hint || self.is("KEYS") || self.is("INDEX") || self.is("HASH") || self.is("NL")
        {
            needs_hint = false;
            self.take("PRIMARY");
            if self.take("KEYS") {
                term.keys = Some(self.expr()?);
            } else if self.take_all(&["INDEX", "("]) || self.take_all(&["HASH", "("]) {
                // The planner has exact counts, and needs no hints.
                self.list_until(")", |this| {
                    let name = this.take_name();
                    match this.after("USING", |this| this.name("GSI"))?.or(name) {
                        Some(_) => Ok(()),
                        None => Err(this.expected("a name")),
                    }
                })?;
            } else if !self.take("NL") {
                return Err(self.expected("KEYS or INDEX"));
            }
        }
        Ok(term)
    }
}
