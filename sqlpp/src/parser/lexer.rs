//! Splitting a statement into tokens.

use crate::error::{Error, ErrorKind, Result};
use crate::value::{Text, Value, parse_number};

/// The longest statement. Larger values belong in parameters.
const MAX_STATEMENT_BYTES: usize = 1 << 20;

/// Longer ones first.
const SYMBOLS: [&str; 26] = [
    "||", "==", "!=", "<>", "<=", ">=", "(", ")", "[", "]", "{", "}", ",", ".", ":", ";", "*", "/",
    "%", "+", "-", "^", "=", "<", ">", "?",
];

#[derive(Clone, Debug)]
pub enum Kind {
    /// A keyword or a name.
    Word,
    /// A name in backticks, and whether an `i` follows.
    Quoted(Text, bool),
    /// A string or a number.
    Literal(Value),
    /// `$name`, `@name` or `$1`.
    Parameter,
    Symbol,
    End,
}

#[derive(Clone, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    /// As it was written.
    pub text: &'a str,
    pub start: usize,
}

/// An error about the place `at` in `source`.
pub fn error_at(source: &str, at: usize, problem: impl std::fmt::Display) -> Error {
    let before = &source[..at];
    let line = before.matches('\n').count() + 1;
    let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
    ErrorKind::Syntax.because(format!(
        "syntax error - line {line}, column {column}: {problem}"
    ))
}

/// The last token is [`Kind::End`].
pub fn tokens(source: &str) -> Result<Vec<Token<'_>>> {
    if source.len() > MAX_STATEMENT_BYTES {
        return Err(ErrorKind::Syntax.because(format!(
            "a statement may have at most {MAX_STATEMENT_BYTES} bytes; pass large values as parameters"
        )));
    }
    let (mut tokens, mut rest) = (Vec::with_capacity(32), source);
    loop {
        rest = rest.trim_start();
        let start = source.len() - rest.len();
        let fail = |problem: &str| error_at(source, start, problem);
        if rest.starts_with("--") {
            rest = rest.split_once('\n').map_or("", |(_, after)| after);
        } else if let Some(comment) = rest.strip_prefix("/*") {
            (_, rest) =
                (comment.split_once("*/")).ok_or_else(|| fail("this comment has no end"))?;
        } else {
            let (kind, len) = token(rest).map_err(fail)?;
            let text;
            (text, rest) = rest.split_at(len);
            tokens.push(Token { kind, text, start });
            if len == 0 {
                return Ok(tokens);
            }
        }
    }
}

fn word_len(text: &str) -> usize {
    let is_other = |c: char| !c.is_alphanumeric() && c != '_' && c != '$';
    text.find(is_other).unwrap_or(text.len())
}

/// The first token of `text`, and its length.
fn token(text: &str) -> Result<(Kind, usize), &'static str> {
    Ok(match text.chars().next() {
        None => (Kind::End, 0),
        Some('$' | '@') => match word_len(&text[1..]) {
            0 => return Err("expected the name or the number of a parameter"),
            len => (Kind::Parameter, 1 + len),
        },
        Some('0'..='9') => number(text)?,
        Some('`') => {
            let (name, len) = quoted(text, '`')?;
            let ignores_case = &text[len..][..word_len(&text[len..])] == "i";
            (
                Kind::Quoted(name.into(), ignores_case),
                len + usize::from(ignores_case),
            )
        }
        Some(quote @ ('"' | '\'')) => {
            let (string, len) = quoted(text, quote)?;
            (Kind::Literal(string.into()), len)
        }
        Some(first) if first.is_alphabetic() || first == '_' => (Kind::Word, word_len(text)),
        Some(_) => {
            let symbol = SYMBOLS.iter().find(|symbol| text.starts_with(**symbol));
            (
                Kind::Symbol,
                symbol.ok_or("this character has no meaning here")?.len(),
            )
        }
    })
}

fn number(text: &str) -> Result<(Kind, usize), &'static str> {
    let bytes = text.as_bytes();
    let digits_from = |at: usize| {
        at + bytes[at..]
            .iter()
            .take_while(|it| it.is_ascii_digit())
            .count()
    };
    let mut len = digits_from(0);
    if let [b'.', b'0'..=b'9', ..] = bytes[len..] {
        len = digits_from(len + 1);
    }
    match bytes[len..] {
        [b'e' | b'E', b'0'..=b'9', ..] => len = digits_from(len + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => len = digits_from(len + 2),
        _ => {}
    }
    let number = parse_number(&text[..len]).filter(|_| word_len(&text[len..]) == 0);
    let number =
        number.ok_or("this is not a number; a name that starts with a digit needs backticks")?;
    Ok((Kind::Literal(number), len))
}

/// What stands between two quotes, and the length with them. A doubled quote stands for one.
fn quoted(text: &str, quote: char) -> Result<(String, usize), &'static str> {
    let (mut out, mut rest) = (String::new(), &text[1..]);
    loop {
        let special = rest
            .find([quote, '\\'])
            .ok_or("this quote is never closed")?;
        out.push_str(&rest[..special]);
        let (is_escape, after) = (rest[special..].starts_with('\\'), &rest[special + 1..]);
        let (character, len) = match after.chars().next() {
            Some(next) if is_escape => escape(next, after)?,
            Some(next) if next == quote => (quote, 1),
            _ if is_escape => return Err("this quote is never closed"),
            _ => return Ok((out, text.len() - after.len())),
        };
        out.push(character);
        rest = &after[len..];
    }
}

/// What `text`, which follows a backslash and starts with `first`, stands for; and its length.
fn escape(first: char, text: &str) -> Result<(char, usize), &'static str> {
    let unit = |at: usize| {
        let hex = text
            .get(at..at + 4)
            .filter(|it| it.bytes().all(|it| it.is_ascii_hexdigit()))?;
        u16::from_str_radix(hex, 16).ok()
    };
    let character = match first {
        '"' | '\'' | '`' | '\\' | '/' => first,
        'b' => '\u{8}',
        'f' => '\u{c}',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'u' => {
            let high = unit(1).ok_or(r"\u needs four hexadecimal digits")?;
            let low = unit(7).filter(|_| text[5..].starts_with(r"\u"));
            let decoded = char::decode_utf16([high].into_iter().chain(low)).next();
            let character = decoded
                .and_then(Result::ok)
                .unwrap_or(char::REPLACEMENT_CHARACTER);
            return Ok((character, character.len_utf16() * 6 - 1));
        }
        _ => return Err(r"this has an escape that JSON lacks; write a backslash as \\"),
    };
    Ok((character, 1))
}
