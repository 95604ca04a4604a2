//! The compiled path: common map functions, run in the server straight from the stored bytes.
//!
//! A worker [builds](build) a [`Plan`] from boa's syntax tree: a small tree of the constructs
//! that real map functions use, with every variable resolved to a slot. The [`Evaluator`] walks it
//! for each document. Neither tries to be all of JavaScript. The builder refuses a function with a
//! construct that it does not know, and the evaluator gives up on a document the moment the answer
//! would need an exception, a prototype, an object's conversion to text, or more than its budget.
//! boa then does the work, so being unsure costs only time.

mod build;
mod eval;
mod pattern;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use build::build;
pub use eval::Evaluator;
use pattern::Pattern;

/// The names that exist before a script runs. They are read from boa, so they cannot go stale.
#[derive(Debug, Serialize, Deserialize)]
pub struct Environment {
    pub globals: BTreeSet<String>,
    /// What every object inherits.
    pub object_members: BTreeSet<String>,
    /// What an array, a string, a number or a boolean inherits.
    pub other_members: BTreeSet<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    /// Returns the map function.
    factory: Function,
    /// The size of the outermost scope, which holds undeclared variables.
    global_slots: usize,
    environment: Environment,
}

/// Its scope holds the parameters, then `var` and function names, then `let` and `const` names.
#[derive(Debug, Serialize, Deserialize)]
struct Function {
    parameters: usize,
    /// How many slots start as `undefined`. The rest may not be read until they are set.
    hoisted_slots: usize,
    slots: usize,
    /// Where a named function expression finds itself.
    own_slot: Option<usize>,
    body: Vec<Statement>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Variable {
    /// How many scopes out it is.
    hops: usize,
    slot: usize,
}

/// `slots` is the number of variables in the scope that a statement opens. With 0, it opens none.
#[derive(Debug, Serialize, Deserialize)]
enum Statement {
    Evaluate(Expression),
    Block {
        slots: usize,
        body: Vec<Statement>,
    },
    If {
        test: Expression,
        then: Box<Statement>,
        otherwise: Box<Statement>,
    },
    Loop(Box<Loop>),
    Each(Box<Each>),
    Switch {
        value: Expression,
        slots: usize,
        cases: Vec<Case>,
    },
    Break,
    Continue,
    Return(Expression),
}

/// `for (;;)` and `while`.
#[derive(Debug, Serialize, Deserialize)]
struct Loop {
    slots: usize,
    start: Statement,
    test: Expression,
    update: Expression,
    body: Statement,
}

/// `for…in` and `for…of`.
#[derive(Debug, Serialize, Deserialize)]
struct Each {
    /// Names, as in `for…in`, rather than elements.
    takes_names: bool,
    slots: usize,
    target: Target,
    collection: Expression,
    body: Statement,
}

#[derive(Debug, Serialize, Deserialize)]
struct Case {
    /// Absent for `default`.
    test: Option<Expression>,
    body: Vec<Statement>,
}

#[derive(Debug, Serialize, Deserialize)]
enum Expression {
    Undefined,
    Null,
    Bool(bool),
    Number(f64),
    Text(String),
    RegExp(Box<Pattern>),
    Array(Vec<Expression>),
    Object(Vec<(String, Expression)>),
    Function(Box<Function>),
    Variable(Variable),
    /// An object and a key.
    Member(Box<[Expression; 2]>),
    Unary(Unary, Box<Expression>),
    Binary(Binary, Box<[Expression; 2]>),
    Logical(Logical, Box<[Expression; 2]>),
    Conditional(Box<[Expression; 3]>),
    /// `=`, or with an operator `+=` and the like.
    Assign(Target, Option<Binary>, Box<Expression>),
    /// `++` and `--`.
    Step {
        target: Target,
        by: f64,
        gives_old: bool,
    },
    Call(Box<Expression>, Vec<Expression>),
    Builtin(Builtin, Vec<Expression>),
    Method(Method, Box<Expression>, Vec<Expression>),
}

#[derive(Debug, Serialize, Deserialize)]
enum Target {
    /// A variable that must have been set before, or JavaScript would throw.
    Existing(Variable),
    /// A variable being declared, or an undeclared one.
    New(Variable),
    Member(Box<[Expression; 2]>),
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
enum Unary {
    Minus,
    Plus,
    Not,
    TypeOf,
    Void,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Equal,
    NotEqual,
    StrictEqual,
    StrictNotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    Comma,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
enum Logical {
    And,
    Or,
    Coalesce,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
enum Builtin {
    Emit,
    Sum,
    DateToArray,
    DateParse,
    /// `new Date`, with one argument.
    NewDate,
    IsArray,
    Keys,
    String,
    Number,
    IsNan,
    ParseInt,
    Abs,
    Ceil,
    Floor,
    Round,
    Max,
    Min,
}

impl Builtin {
    fn named(path: &str) -> Option<Self> {
        Some(match path {
            "emit" => Self::Emit,
            "sum" => Self::Sum,
            "dateToArray" => Self::DateToArray,
            "Date.parse" => Self::DateParse,
            "Array.isArray" | "isArray" => Self::IsArray,
            "Object.keys" => Self::Keys,
            "String" => Self::String,
            "Number" => Self::Number,
            "isNaN" => Self::IsNan,
            "parseInt" => Self::ParseInt,
            "Math.abs" => Self::Abs,
            "Math.ceil" => Self::Ceil,
            "Math.floor" => Self::Floor,
            "Math.round" => Self::Round,
            "Math.max" => Self::Max,
            "Math.min" => Self::Min,
            _ => return None,
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Method {
    CharAt,
    Date(DatePart),
    Exec,
    Filter,
    ForEach,
    HasOwnProperty,
    Includes,
    IndexOf,
    Join,
    Map,
    Match,
    Push,
    Replace,
    Search,
    Slice,
    Split,
    StartsWith,
    Substr,
    Substring,
    Test,
    ToIsoString,
    ToLowerCase,
    ToUpperCase,
    Trim,
}

impl Method {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "charAt" => Self::CharAt,
            "filter" => Self::Filter,
            "forEach" => Self::ForEach,
            "hasOwnProperty" => Self::HasOwnProperty,
            "includes" => Self::Includes,
            "indexOf" => Self::IndexOf,
            "join" => Self::Join,
            "map" => Self::Map,
            "push" => Self::Push,
            "slice" => Self::Slice,
            "split" => Self::Split,
            "startsWith" => Self::StartsWith,
            "substr" => Self::Substr,
            "substring" => Self::Substring,
            "toLowerCase" => Self::ToLowerCase,
            "toUpperCase" => Self::ToUpperCase,
            "trim" => Self::Trim,
            "exec" => Self::Exec,
            "match" => Self::Match,
            "replace" => Self::Replace,
            "search" => Self::Search,
            "test" => Self::Test,
            "toISOString" => Self::ToIsoString,
            _ => return DatePart::got_by(name).map(Self::Date),
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum DatePart {
    Time,
    Year,
    Month,
    Day,
    Weekday,
    Hour,
    Minute,
    Second,
    Millisecond,
}

impl DatePart {
    /// Local time is always UTC, so both spellings of a getter give the same.
    fn got_by(method: &str) -> Option<Self> {
        let part = method.strip_prefix("get")?;
        Some(match part.strip_prefix("UTC").unwrap_or(part) {
            "Time" if part == "Time" => Self::Time,
            "FullYear" => Self::Year,
            "Month" => Self::Month,
            "Date" => Self::Day,
            "Day" => Self::Weekday,
            "Hours" => Self::Hour,
            "Minutes" => Self::Minute,
            "Seconds" => Self::Second,
            "Milliseconds" => Self::Millisecond,
            _ => return None,
        })
    }
}
