//! Creating and dropping indexes, scopes and collections.

use super::cursor::Parser;
use super::query::term_of;
use crate::error::Result;
use crate::syntax::{
    Action, CollectionAction, Expr, IndexAction, IndexSyntax, KeySyntax, Path, Source, quoted,
};
use crate::value::{Text, Value};

const PRIMARY_NAME: &str = "#primary";
const IF_NOT_EXISTS: [&str; 3] = ["IF", "NOT", "EXISTS"];
const IF_EXISTS: [&str; 2] = ["IF", "EXISTS"];

fn on_indexes(path: Path, action: IndexAction) -> Action {
    Action::Indexes(
        Box::new(term_of(Source::Path(path), Text::default())),
        action,
    )
}

impl Parser<'_> {
    pub fn definition(&mut self) -> Result<Action> {
        if self.take_all(&["BUILD", "INDEX"]) {
            return self.build_indexes();
        }
        let is_creation = self.choose(&[("CREATE", true), ("DROP", false)]);
        let is_creation =
            is_creation.ok_or_else(|| self.expected("a statement, such as SELECT"))?;
        if let Some(is_scope) = self.choose(&[("SCOPE", true), ("COLLECTION", false)]) {
            let condition: &[_] = if is_creation {
                &IF_NOT_EXISTS
            } else {
                &IF_EXISTS
            };
            let (is_conditional, path) = (self.take_all(condition), self.path()?);
            return Ok(Action::Collections(CollectionAction {
                path,
                is_scope,
                is_creation,
                is_conditional: is_conditional || self.take_all(condition),
                options: if is_creation && !is_scope {
                    self.after("WITH", Self::expr)?
                } else {
                    None
                },
            }));
        }
        let is_primary = self.take("PRIMARY");
        if self.take("INDEX") {
            return if is_creation {
                self.create_index(is_primary)
            } else {
                self.drop_index(is_primary)
            };
        }
        Err(match &*self.peek(0).text.to_ascii_uppercase() {
            "FUNCTION" | "OR" => self.unsupported("a user-defined function"),
            "VECTOR" => self.unsupported("a vector index"),
            what @ ("SEQUENCE" | "BUCKET" | "DATABASE" | "USER" | "GROUP") => {
                self.unsupported(format!("creating or dropping a {what}"))
            }
            _ => self.expected("INDEX, SCOPE or COLLECTION"),
        })
    }

    fn index_name(&mut self, is_primary: bool) -> Result<Text> {
        if is_primary && (self.is("ON") || self.is("IF")) {
            return Ok(PRIMARY_NAME.into());
        }
        self.name("the name of an index")
    }

    fn index_kind(&mut self) -> Result<()> {
        if self.take("USING") && !self.take("GSI") {
            return Err(self.unsupported("an index that is not USING GSI"));
        }
        Ok(())
    }

    fn create_index(&mut self, is_primary: bool) -> Result<Action> {
        let may_exist = self.take_all(&IF_NOT_EXISTS);
        let name = self.index_name(is_primary)?;
        let may_exist = may_exist || self.take_all(&IF_NOT_EXISTS);
        self.expect("ON")?;
        let (path, mut syntax) = (self.path()?, IndexSyntax::default());
        if !is_primary {
            self.expect("(")?;
            syntax.keys = self.list(Self::index_key)?;
            self.expect(")")?;
        }
        // It is ignored, since an index is partitioned as its bucket is.
        if self.take_all(&["PARTITION", "BY", "HASH", "("]) {
            self.list_until(")", Self::expr)?;
        }
        if !is_primary {
            syntax.condition = self.after("WHERE", Self::index_condition)?;
        }
        self.index_kind()?;
        let options = self.after("WITH", Self::expr)?;
        Ok(on_indexes(
            path,
            IndexAction::Create {
                name,
                syntax,
                options,
                may_exist,
            },
        ))
    }

    pub fn index_condition(&mut self) -> Result<(Expr, String)> {
        let start = self.position();
        Ok((self.expr()?, self.text_from(start).to_owned()))
    }

    pub fn index_key(&mut self) -> Result<KeySyntax> {
        let start = self.position();
        let is_array = self.take_any(&["DISTINCT", "ALL"]);
        if is_array
            && self.is("ARRAY")
            && (1..=2).any(|it| self.is_at(it, "DISTINCT") || self.is_at(it, "ALL"))
        {
            return Err(self.unsupported("an array index inside an array index"));
        }
        let expr = self.expr()?;
        let mut text = match expr.as_path() {
            // As Couchbase lists it.
            (Expr::Name { name: first, .. }, rest) if !is_array => {
                let names = [first].into_iter().chain(rest).map(|name| quoted(name));
                names.collect::<Vec<_>>().join(".")
            }
            _ => self.text_from(start).to_owned(),
        };
        let includes_missing = self.take_all(&["INCLUDE", "MISSING"]);
        let is_descending = self.choose(&[("DESC", true), ("ASC", false)]) == Some(true);
        let includes_missing = includes_missing || self.take_all(&["INCLUDE", "MISSING"]);
        if self.is("VECTOR") {
            return Err(self.unsupported("a vector index"));
        }
        for (is_said, words) in [
            (includes_missing, " INCLUDE MISSING"),
            (is_descending, " DESC"),
        ] {
            text += if is_said { words } else { "" };
        }
        Ok(KeySyntax {
            expr,
            is_array,
            is_descending,
            includes_missing,
            text,
        })
    }

    fn drop_index(&mut self, is_primary: bool) -> Result<Action> {
        let mut may_be_absent = self.take_all(&IF_EXISTS);
        let (name, path);
        if self.is_at(1, ".") || self.is_at(1, ":") {
            let mut whole = self.path()?;
            (name, path) = (whole.parts.pop().unwrap_or_default(), whole);
        } else {
            name = self.index_name(is_primary)?;
            may_be_absent |= self.take_all(&IF_EXISTS);
            self.expect("ON")?;
            path = self.path()?;
        }
        may_be_absent |= self.take_all(&IF_EXISTS);
        self.index_kind()?;
        Ok(on_indexes(
            path,
            IndexAction::Drop {
                name,
                is_primary,
                may_be_absent,
            },
        ))
    }

    fn build_indexes(&mut self) -> Result<Action> {
        self.expect("ON")?;
        let path = self.path()?;
        self.expect("(")?;
        let names = self.list_until(")", |this| {
            Ok(match this.expr()? {
                Expr::Name { name, .. } => Expr::Constant(Value::Text(name)),
                other => other,
            })
        })?;
        self.index_kind()?;
        Ok(on_indexes(path, IndexAction::Build(names)))
    }
}
