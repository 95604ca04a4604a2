//! INSERT, UPSERT, UPDATE, DELETE and MERGE.

use super::cursor::Parser;
use crate::error::Result;
use crate::syntax::{
    Assignment, Change, Expr, Insert, Merge, Mutation, MutationKind, NewDocument, Operator, Term,
    Update, Variable,
};
use crate::value::Value;

impl Parser<'_> {
    pub fn mutation(&mut self) -> Result<Option<Mutation>> {
        let kind = if let Some(may_replace) = self.choose(&[("INSERT", false), ("UPSERT", true)]) {
            MutationKind::Insert(Box::new(self.insert(may_replace)?))
        } else if self.take("UPDATE") {
            if self.is("STATISTICS") && self.is_at(1, "FOR") {
                return Err(self.unsupported("UPDATE STATISTICS"));
            }
            let (target, update) = (self.target()?, self.update()?);
            MutationKind::Change(self.rows_of(vec![target])?, Change::Update(update))
        } else if self.take("DELETE") {
            self.expect("FROM")?;
            let target = self.target()?;
            MutationKind::Change(self.rows_of(vec![target])?, Change::Delete)
        } else if self.take("MERGE") {
            MutationKind::Merge(Box::new(self.merge()?))
        } else {
            return Ok(None);
        };
        let limit = match kind {
            MutationKind::Insert(_) => None,
            _ => self.after("LIMIT", Self::expr)?,
        };
        let returning = self.after("RETURNING", Self::projection)?;
        Ok(Some(Mutation {
            kind,
            limit,
            returning,
        }))
    }

    fn target(&mut self) -> Result<Term> {
        let term = self.keyspace()?;
        self.rest_of_term(term)
    }

    fn insert(&mut self, may_replace: bool) -> Result<Insert> {
        self.expect("INTO")?;
        let target = self.target()?;
        if target.keys.is_some() {
            return Err(self.error("the target of an insert cannot have USE KEYS"));
        }
        let mut insert = Insert {
            target,
            may_replace,
            query: None,
            documents: Vec::new(),
        };
        if self.take_all(&["(", "KEY", ","]) || self.take_all(&["(", "PRIMARY", "KEY", ","]) {
            self.expect("VALUE")?;
            self.take_all(&[",", "OPTIONS"]);
            self.expect(")")?;
        } else if self.take("(") {
            self.take("PRIMARY");
            self.expect("KEY")?;
            // No name in a statement can be empty.
            let row = Variable::named("");
            let key = self.expr()?;
            let value = self
                .take_all(&[",", "VALUE"])
                .then(|| self.expr())
                .transpose()?;
            let options = self
                .take_all(&[",", "OPTIONS"])
                .then(|| self.expr())
                .transpose()?;
            self.expect(")")?;
            let value = value.unwrap_or_else(|| Expr::bare_name(row.name.clone()));
            insert.documents.push(NewDocument {
                key,
                value,
                options,
            });
            insert.query = Some((self.query()?, row));
            return Ok(insert);
        }
        self.expect("VALUES")?;
        insert.documents = self.list(|this| {
            this.take("VALUES");
            this.new_document()
        })?;
        Ok(insert)
    }

    /// `([KEY] key, [VALUE] value [, [OPTIONS] options])`
    fn new_document(&mut self) -> Result<NewDocument> {
        let part = |this: &mut Self, label: &str| {
            if ![",", ".", ")"].iter().any(|it| this.is_at(1, it)) {
                this.take(label);
            }
            this.expr()
        };
        self.expect("(")?;
        let key = part(self, "KEY")?;
        self.expect(",")?;
        let value = part(self, "VALUE")?;
        let options = self.after(",", |this| part(this, "OPTIONS"))?;
        self.expect(")").map(|()| NewDocument {
            key,
            value,
            options,
        })
    }

    /// SET and UNSET.
    fn update(&mut self) -> Result<Update> {
        if !self.is("SET") && !self.is("UNSET") {
            return Err(self.expected("SET or UNSET"));
        }
        let mut update = Update::default();
        for keyword in ["SET", "UNSET"] {
            let assignment = |this: &mut Self| this.nested(1, |it| it.assignment(keyword == "SET"));
            for assignment in
                (self.after(keyword, |this| this.list(assignment))?).unwrap_or_default()
            {
                match assignment.path.as_path() {
                    (Expr::Operation(Operator::Meta, _), names) => {
                        if !matches!(names[..], [name] if &**name == "expiration")
                            || !assignment.loops.is_empty()
                        {
                            return Err(self.error("of META(), only expiration can be set"));
                        }
                        update.expiration = Some(assignment.value);
                    }
                    _ => update.assignments.push(assignment),
                }
            }
        }
        Ok(update)
    }

    fn assignment(&mut self, has_value: bool) -> Result<Assignment> {
        let (path, mut value) = (
            self.nested(1, Self::operand)?,
            Expr::Constant(Value::Missing),
        );
        if has_value {
            self.expect("=")?;
            value = self.expr()?;
        }
        let (mut loops, mut when) = (Vec::new(), None);
        while self.take("FOR") {
            self.descend(4)?;
            loops.push(self.ranges()?);
        }
        if !loops.is_empty() {
            when = self.after("WHEN", Self::expr)?;
            self.expect("END")?;
        }
        Ok(Assignment {
            path,
            value,
            loops,
            when,
        })
    }

    fn merge(&mut self) -> Result<Merge> {
        self.expect("INTO")?;
        let mut target = self.target()?;
        if target.keys.is_some() {
            return Err(self.error("the target of a merge cannot have USE KEYS"));
        }
        self.expect("USING")?;
        let source = self.term()?;
        self.expect("ON")?;
        self.join_condition(&mut target)?;
        let lets = self.lets("LET")?;
        let mut merge = Merge {
            source,
            target,
            lets,
            when_matched: Vec::new(),
            otherwise: None,
        };
        while self.take_all(&["WHEN", "MATCHED", "THEN"]) {
            let change = if self.take("DELETE") {
                Change::Delete
            } else {
                self.expect("UPDATE")?;
                Change::Update(self.update()?)
            };
            merge
                .when_matched
                .push((change, self.after("WHERE", Self::expr)?));
        }
        if self.take_all(&["WHEN", "NOT", "MATCHED", "THEN", "INSERT"]) {
            let document = match merge.target.keys.clone() {
                Some(key) => NewDocument {
                    key,
                    value: self.expr()?,
                    options: None,
                },
                None => self.new_document()?,
            };
            merge.otherwise = Some((document, self.after("WHERE", Self::expr)?));
        } else if merge.when_matched.is_empty() {
            return Err(self.expected("WHEN MATCHED THEN or WHEN NOT MATCHED THEN INSERT"));
        }
        Ok(merge)
    }
}
