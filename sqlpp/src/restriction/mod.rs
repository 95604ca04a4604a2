//! What a condition says about the values that an expression of one document can have.
//!
//! The planner asks this of WHERE, to find ranges of an index, and an index asks it of its own
//! condition, to know which queries it may serve.
//!
//! Both compare *normalized* expressions. In those, the document is in the slot [`DOCUMENT`], and
//! the variables of loops are numbered in order, so that equal expressions are equal trees.

mod condition;
mod spans;

pub use condition::{Conjunct, DOCUMENT, Subject, document_id, each_element};
pub use spans::{Span, Spans};
