//! Views.

mod script;
