//! What names mean at one place in a statement.

use foldhash::{HashMap, HashSet};
use taproom_store::CollectionName;

use crate::error::{Error, ErrorKind, Result};
use crate::syntax::{Aggregate, Expr, KeyspaceName, Path, Privilege, Slot, Variable, is_self};
use crate::value::Text;

/// How many variables may be in scope at once. Each name is looked for among them.
const MAX_VARIABLES: usize = 1000;
const MAX_KEYSPACES: usize = 64;

/// What a run must provide for a bound tree.
#[derive(Default)]
pub struct Bindings {
    pub slots: usize,
    pub parameters: HashMap<Text, Slot>,
    /// Each keyspace, with all that the statement does to it.
    pub keyspaces: Vec<(KeyspaceName, Vec<Privilege>)>,
    pub reads_system: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Plain,
    /// From the statement's own WITH.
    Fixed,
    /// A keyspace's own name. In a later FROM it means the keyspace again.
    KeyspaceName,
    /// A projection's alias, which only ORDER BY sees.
    Output,
}

pub(super) struct Entry {
    pub name: Text,
    pub slot: Slot,
    pub role: Role,
}

/// What a name that is no variable is a member of.
#[derive(Clone, Copy)]
pub(super) enum Document {
    None,
    /// The variable at this place in the scope.
    At(usize),
    Ambiguous,
}

/// What the part of a SELECT after its grouping has used.
pub(super) struct Gathered {
    /// How many variables an aggregate's argument may see.
    pub visible: usize,
    pub aggregates: Vec<(Slot, Aggregate)>,
    pub allows_total: bool,
    pub total: Option<Slot>,
}

pub struct Binder<'a> {
    pub(super) bindings: Bindings,
    /// The bucket and scope of `query_context`, or nothing.
    pub(super) context: &'a [Text],
    pub(super) scope: Vec<Entry>,
    /// The parts of the scope that the argument of the present aggregate may not use.
    pub(super) hidden: Vec<std::ops::Range<usize>>,
    pub(super) document: Document,
    /// The variables that hold stored documents. No other value has metadata.
    pub(super) with_metadata: HashSet<Slot>,
    /// Aliases that ORDER BY may use where a name would be ambiguous.
    pub(super) implied_aliases: Vec<Entry>,
    /// The outermost place in the scope that the present subquery has used.
    pub(super) outermost_used: usize,
    /// Present where aggregates are allowed.
    pub(super) gathered: Option<Gathered>,
}

pub(super) fn invalid(message: impl Into<Box<str>>) -> Error {
    ErrorKind::Syntax.because(message)
}

impl<'a> Binder<'a> {
    pub fn new(context: &'a [Text]) -> Self {
        Self {
            bindings: Bindings::default(),
            context,
            scope: Vec::new(),
            hidden: Vec::new(),
            document: Document::None,
            with_metadata: HashSet::default(),
            implied_aliases: Vec::new(),
            outermost_used: usize::MAX,
            gathered: None,
        }
    }

    pub fn finish(self) -> Bindings {
        self.bindings
    }

    pub(super) fn new_slot(&mut self) -> Slot {
        self.bindings.slots += 1;
        self.bindings.slots - 1
    }

    /// Brings a variable into scope. Its name must differ from those at `siblings_from` and after.
    pub(super) fn declare(
        &mut self,
        variable: &mut Variable,
        role: Role,
        siblings_from: usize,
    ) -> Result<()> {
        let name = variable.name.clone();
        if !name.is_empty() && self.scope[siblings_from..].iter().any(|it| it.name == name) {
            return Err(invalid(format!(
                "Duplicate variable or alias {name:.100}; give one another name"
            )));
        }
        if self.scope.len() + self.implied_aliases.len() >= MAX_VARIABLES {
            return Err(invalid(format!(
                "at most {MAX_VARIABLES} variables and aliases may be in scope"
            )));
        }
        variable.slot = self.new_slot();
        self.scope.push(Entry {
            name,
            slot: variable.slot,
            role,
        });
        Ok(())
    }

    /// Runs `bind`, and then forgets the variables that it declared.
    pub(super) fn scoped<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (len, document) = (self.scope.len(), self.document);
        let bound = bind(self)?;
        self.scope.truncate(len);
        self.document = document;
        Ok(bound)
    }

    fn is_hidden(&self, place: usize) -> bool {
        self.hidden.iter().any(|range| range.contains(&place))
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        (0..self.scope.len()).rfind(|&place| {
            let entry = &self.scope[place];
            *entry.name == *name && !(entry.role == Role::Output && self.is_hidden(place))
        })
    }

    pub(super) fn variable_at(&mut self, place: usize) -> Result<Expr> {
        let Entry { name, slot, role } = &self.scope[place];
        if self.is_hidden(place) {
            return Err(invalid(format!(
                "an aggregate cannot use {name:.100}, which its rows do not have"
            )));
        }
        if *role == Role::Fixed {
            return Ok(Expr::Fixed(*slot));
        }
        self.outermost_used = self.outermost_used.min(place);
        Ok(Expr::Variable(*slot))
    }

    /// The one document that is in scope. `what` names the expression that needs it, for an error.
    pub(super) fn only_document(&mut self, what: &str) -> Result<Expr> {
        let advice = match self.document {
            Document::At(place) => return self.variable_at(place),
            Document::None => "nothing here has that name",
            Document::Ambiguous => "FROM has several terms, so put the alias of one before it",
        };
        Err(invalid(format!(
            "Ambiguous reference to {what:.100}: {advice}"
        )))
    }

    pub(super) fn resolve(&mut self, name: &Text, is_quoted: bool) -> Result<Expr> {
        if let Some(place) = self.find(name) {
            return self.variable_at(place);
        }
        if !is_quoted && is_self(name) {
            return self.only_document(name);
        }
        let implied = self.implied_aliases.iter().find(|it| it.name == *name);
        match (implied, self.document) {
            (Some(entry), Document::None | Document::Ambiguous) if self.hidden.is_empty() => {
                Ok(Expr::Variable(entry.slot))
            }
            _ => Ok(self.only_document(name)?.member(name.clone())),
        }
    }

    /// The parts of `path`. A lone name is completed from `query_context`, to `len` parts.
    pub(super) fn in_context(&self, path: &Path, len: usize) -> Vec<Text> {
        let is_relative = !path.is_absolute && path.parts.len() == 1;
        let context = self
            .context
            .iter()
            .take(if is_relative { len - 1 } else { 0 });
        context.chain(&path.parts).cloned().collect()
    }

    /// The place of a keyspace among the statement's.
    pub(super) fn keyspace(&mut self, path: &Path, privileges: &[Privilege]) -> Result<usize> {
        let (bucket, collection) = match &self.in_context(path, 3)[..] {
            [bucket] => (bucket.clone(), CollectionName::default()),
            [bucket, scope, name] => {
                let collection = CollectionName::new(scope, name).map_err(|error| {
                    let message = format!("Keyspace not found: {scope:.100}.{name:.100}: {error}");
                    ErrorKind::NoKeyspace.because(message)
                })?;
                (bucket.clone(), collection)
            }
            _ => {
                return Err(invalid(format!(
                    "{:.300} is no keyspace: name a bucket, or bucket.scope.collection",
                    path.parts.join(".")
                )));
            }
        };
        let (name, keyspaces) = (
            KeyspaceName { bucket, collection },
            &mut self.bindings.keyspaces,
        );
        let place = keyspaces
            .iter()
            .position(|(own, _)| *own == name)
            .unwrap_or_else(|| {
                keyspaces.push((name, Vec::new()));
                keyspaces.len() - 1
            });
        if place >= MAX_KEYSPACES {
            return Err(invalid(format!(
                "a statement may name at most {MAX_KEYSPACES} keyspaces"
            )));
        }
        let needed = &mut keyspaces[place].1;
        for privilege in privileges {
            if !needed.contains(privilege) {
                needed.push(*privilege);
            }
        }
        Ok(place)
    }
}
