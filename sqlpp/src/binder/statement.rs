//! Binding the statements that write, and the expressions of an index.

use super::scope::{Binder, Document, Role, invalid};
use crate::error::Result;
use crate::syntax::{
    Action, Assignment, Change, Expr, IndexAction, Insert, Merge, Mutation, MutationKind,
    NewDocument, Operator, Privilege, Slot, Term, Variable,
};

/// The variable that a path of SET or UNSET starts at.
fn start_of(path: &Expr) -> Option<Slot> {
    match path {
        Expr::Variable(slot) => Some(*slot),
        Expr::Member(inner, _) => start_of(inner),
        Expr::Operation(Operator::Element | Operator::ComputedMember, operands) => {
            start_of(&operands[0])
        }
        _ => None,
    }
}

impl Binder<'_> {
    pub fn action(&mut self, action: &mut Action) -> Result<()> {
        match action {
            Action::Select(query) => self.query(query, Role::Fixed),
            Action::Mutate(mutation) => self.mutation(mutation),
            Action::Indexes(term, action) => {
                self.scoped(|this| this.term(term, 0, &[Privilege::ManageIndexes]))?;
                match action {
                    IndexAction::Create { options, .. } => self.all(options),
                    IndexAction::Build(names) => self.all(names),
                    IndexAction::Drop { .. } => Ok(()),
                }
            }
            Action::Collections(action) => {
                let (len, shape) = if action.is_scope {
                    (2, "bucket.scope")
                } else {
                    (3, "bucket.scope.collection")
                };
                action.path.parts = self.in_context(&action.path, len);
                if action.path.parts.len() != len {
                    return Err(invalid(format!("write the name as {shape}")));
                }
                self.all(&mut action.options)
            }
        }
    }

    /// Makes names the members of one document, whose slot it gives.
    pub fn declare_document(&mut self) -> Result<Slot> {
        let mut document = Variable::named("");
        self.document = Document::At(self.scope.len());
        self.declare(&mut document, Role::Plain, 0)?;
        self.with_metadata.insert(document.slot);
        Ok(document.slot)
    }

    fn mutation(&mut self, mutation: &mut Mutation) -> Result<()> {
        self.all(&mut mutation.limit)?;
        let mut privileges = Vec::from_iter(mutation.returning.as_ref().map(|_| Privilege::Select));
        let target = self.scoped(|this| match &mut mutation.kind {
            MutationKind::Insert(insert) => {
                this.insert(insert, privileges).map(|()| &insert.target)
            }
            MutationKind::Merge(merge) => this.merge(merge, privileges).map(|()| &merge.target),
            MutationKind::Change(rows, change) => {
                privileges.push(privilege_for(change));
                this.rows(rows, &privileges)?;
                this.change(change, &rows.terms[0]).map(|()| &rows.terms[0])
            }
        })?;
        let Some(returning) = &mut mutation.returning else {
            return Ok(());
        };
        // RETURNING sees only what was written.
        self.declare(&mut target.variable.clone(), Role::Plain, 0)?;
        (self.scope[0].slot, self.document) = (target.variable.slot, Document::At(0));
        self.projection(returning, std::slice::from_ref(target))
    }

    fn insert(&mut self, insert: &mut Insert, mut privileges: Vec<Privilege>) -> Result<()> {
        privileges.push(Privilege::Insert);
        privileges.extend(insert.may_replace.then_some(Privilege::Update));
        self.scoped(|this| this.term(&mut insert.target, 0, &privileges))?;
        if let Some((query, row)) = &mut insert.query {
            self.query(query, Role::Fixed)?;
            self.declare_result(query, row)?;
        }
        insert
            .documents
            .iter_mut()
            .try_for_each(|it| self.new_document(it))
    }

    fn new_document(&mut self, document: &mut NewDocument) -> Result<()> {
        self.all(
            [&mut document.key, &mut document.value]
                .into_iter()
                .chain(&mut document.options),
        )
    }

    fn merge(&mut self, merge: &mut Merge, mut privileges: Vec<Privilege>) -> Result<()> {
        privileges.extend(
            merge
                .when_matched
                .iter()
                .map(|(change, _)| privilege_for(change)),
        );
        privileges.extend(merge.otherwise.as_ref().map(|_| Privilege::Insert));
        self.term(&mut merge.source, 0, &[Privilege::Select])?;
        self.term(&mut merge.target, 0, &privileges)?;
        self.lets(&mut merge.lets, Role::Plain, 0)?;
        for (change, condition) in &mut merge.when_matched {
            self.change(change, &merge.target)?;
            self.all(condition)?;
        }
        if let Some((document, condition)) = &mut merge.otherwise {
            self.document = Document::At(0);
            self.new_document(document)?;
            self.all(condition)?;
        }
        Ok(())
    }

    fn change(&mut self, change: &mut Change, target: &Term) -> Result<()> {
        let Change::Update(update) = change else {
            return Ok(());
        };
        self.all(&mut update.expiration)?;
        for assignment in &mut update.assignments {
            self.scoped(|this| this.assignment(assignment, target.variable.slot))?;
        }
        Ok(())
    }

    fn assignment(&mut self, assignment: &mut Assignment, target: Slot) -> Result<()> {
        let mut in_target = vec![target];
        let is_among =
            |slots: &[Slot], path: &Expr| start_of(path).is_some_and(|it| slots.contains(&it));
        for ranges in &mut assignment.loops {
            self.ranges(ranges)?;
            for range in ranges {
                if is_among(&in_target, &range.source) {
                    in_target.push(range.element.slot);
                }
            }
        }
        self.all(assignment.when.iter_mut().chain([&mut assignment.value]))?;
        // In MERGE too, a bare name on the left is the target's.
        if let Some(place) = self.scope.iter().position(|it| it.slot == target) {
            self.document = Document::At(place);
        }
        self.expr(&mut assignment.path)?;
        if !is_among(&in_target, &assignment.path) {
            return Err(invalid(
                "SET and UNSET need a path into the document that is being updated",
            ));
        }
        Ok(())
    }
}

fn privilege_for(change: &Change) -> Privilege {
    match change {
        Change::Update(_) => Privilege::Update,
        Change::Delete => Privilege::Delete,
    }
}
