//! Rewrites a JavaScript regular expression for the `regex` crate, where both find the same.
//!
//! They part ways when a repetition may be empty or holds a group, so those are refused, as is all
//! that needs backtracking. Every class is written out, since the two define `\s`, `\w`, `.` and
//! letter case differently. boa has checked the syntax already.

use std::fmt::Write;
use std::sync::OnceLock;

use crate::script::plan::Pattern;

const MAX_SIZE: usize = 256;
const MAX_DEPTH: usize = 16;

const DIGIT: &str = "0-9";
const WORD: &str = "0-9A-Z_a-z";
const SPACE: &str =
    r"\t-\r \xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}";
const LINE_END: &str = r"\n\r\x{2028}\x{2029}";

const UNUSUAL: &str = "unusual syntax";

/// The error follows "a regular expression with".
type Translated<T> = Result<T, &'static str>;

pub(super) fn translate(source: &str, flags: &str) -> Translated<Pattern> {
    if flags.contains(|flag| !matches!(flag, 'g' | 'i')) {
        return Err("a flag other than `g` and `i`");
    }
    let mut translator = Translator {
        rest: source,
        out: String::new(),
        ignores_case: flags.contains('i'),
        groups: 0,
    };
    let whole = translator.alternatives(0)?;
    if !translator.rest.is_empty() {
        return Err(UNUSUAL);
    }
    Ok(Pattern {
        source: translator.out,
        is_global: flags.contains('g'),
        may_match_nothing: whole.may_be_empty,
        size: whole.size,
        compiled: OnceLock::new(),
    })
}

/// What is known of a part of the pattern.
#[derive(Clone, Copy)]
struct Part {
    may_be_empty: bool,
    size: usize,
}

impl Part {
    const CHARACTER: Self = Self {
        may_be_empty: false,
        size: 1,
    };
    const ANCHOR: Self = Self {
        may_be_empty: true,
        size: 1,
    };
}

/// What a character or an escape stands for.
#[derive(Clone, Copy)]
enum Member {
    Character(char),
    Class {
        ranges: &'static str,
        is_negated: bool,
    },
}

struct Translator<'a> {
    rest: &'a str,
    out: String,
    ignores_case: bool,
    /// How many capturing groups have been opened.
    groups: usize,
}

impl Translator<'_> {
    fn eat(&mut self, start: &str) -> bool {
        (self.rest.strip_prefix(start).map(|rest| self.rest = rest)).is_some()
    }

    /// Like [`Self::eat`], for what both syntaxes write alike.
    fn copy(&mut self, start: &str) -> bool {
        let is_there = self.eat(start);
        self.out.extend(is_there.then_some(start));
        is_there
    }

    fn take(&mut self) -> Translated<char> {
        let character = self.rest.chars().next().ok_or(UNUSUAL)?;
        self.rest = &self.rest[character.len_utf8()..];
        Ok(character)
    }

    fn alternatives(&mut self, depth: usize) -> Translated<Part> {
        let (mut may_be_empty, mut size) = (false, 1);
        loop {
            let mut all_may_be_empty = true;
            while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
                let term = self.term(depth)?;
                all_may_be_empty &= term.may_be_empty;
                size += term.size;
            }
            may_be_empty |= all_may_be_empty;
            if size > MAX_SIZE {
                return Err("too many parts or repetitions");
            }
            if !self.copy("|") {
                return Ok(Part { may_be_empty, size });
            }
            size += 1;
        }
    }

    fn term(&mut self, depth: usize) -> Translated<Part> {
        let is_capture = self.rest.starts_with('(') && !self.rest.starts_with("(?");
        let groups_with_own = self.groups + usize::from(is_capture);
        let atom = self.atom(depth)?;
        let Some((least, most)) = self.quantifier()? else {
            return Ok(atom);
        };
        if atom.may_be_empty {
            return Err("a repetition of what may be empty");
        }
        if most == Some(0) {
            return Err("a count of zero");
        }
        // JavaScript forgets the inner group's text at each turn.
        if self.groups > groups_with_own && most != Some(1) {
            return Err("a group within a repetition");
        }
        Ok(Part {
            may_be_empty: least == 0,
            size: atom.size * most.unwrap_or(least + 1),
        })
    }

    fn atom(&mut self, depth: usize) -> Translated<Part> {
        if self.copy("^") || self.copy("$") {
            return Ok(Part::ANCHOR);
        }
        if self.eat(r"\b") {
            self.out += r"(?-u:\b)";
            return Ok(Part::ANCHOR);
        }
        if self.copy("(") {
            return self.group(depth + 1);
        }
        if self.rest.starts_with(['{', '*', '+', '?']) {
            return Err(UNUSUAL);
        }
        self.out.push('[');
        if self.eat(".") {
            self.out.extend(["^", LINE_END]);
        } else if self.eat("[") {
            self.class()?;
        } else {
            let member = self.member()?;
            self.write(member)?;
        }
        self.out.push(']');
        Ok(Part::CHARACTER)
    }

    fn group(&mut self, depth: usize) -> Translated<Part> {
        if depth > MAX_DEPTH {
            return Err("groups nested too deeply");
        }
        if !self.copy("?:") {
            if self.rest.starts_with('?') {
                return Err("a look-around or a named group");
            }
            self.groups += 1;
        }
        let inner = self.alternatives(depth)?;
        self.copy(")").then_some(inner).ok_or(UNUSUAL)
    }

    /// The least and the most repetitions.
    fn quantifier(&mut self) -> Translated<Option<(usize, Option<usize>)>> {
        let bounds = if self.copy("*") {
            (0, None)
        } else if self.copy("+") {
            (1, None)
        } else if self.copy("?") {
            (0, Some(1))
        } else if self.eat("{") {
            let (inside, rest) = self.rest.split_once('}').ok_or(UNUSUAL)?;
            let count = |digits: &str| {
                let count = digits
                    .parse::<u16>()
                    .ok()
                    .filter(|_| !digits.starts_with('+'));
                count.map(usize::from).ok_or(UNUSUAL)
            };
            let (least, most) = inside.split_once(',').unwrap_or((inside, inside));
            let bounds = (
                count(least)?,
                (!most.is_empty()).then(|| count(most)).transpose()?,
            );
            self.out.extend(["{", inside, "}"]);
            self.rest = rest;
            bounds
        } else {
            return Ok(None);
        };
        self.copy("?");
        Ok(Some(bounds))
    }

    fn class(&mut self) -> Translated<()> {
        self.copy("^");
        if self.rest.starts_with(']') {
            return Err("an empty class");
        }
        while !self.eat("]") {
            let first = self.member()?;
            if self.rest.starts_with("-]") || !self.eat("-") {
                self.write(first)?;
                continue;
            }
            match (first, self.member()?) {
                (Member::Character(low), Member::Character(high)) => self.write_range(low, high)?,
                // Beside a class, as in `[\w-.]`, the hyphen stands for itself.
                (_, last) => {
                    ([first, Member::Character('-'), last].into_iter())
                        .try_for_each(|member| self.write(member))?;
                }
            }
        }
        Ok(())
    }

    fn member(&mut self) -> Translated<Member> {
        if !self.eat("\\") {
            return self.take().map(Member::Character);
        }
        let escaped = self.take()?;
        let class = |ranges| {
            let is_negated = escaped.is_ascii_uppercase();
            Ok(Member::Class { ranges, is_negated })
        };
        Ok(Member::Character(match escaped {
            'd' | 'D' => return class(DIGIT),
            'w' | 'W' => return class(WORD),
            's' | 'S' => return class(SPACE),
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            'x' => self.hexadecimal(2)?,
            'u' => self.hexadecimal(4)?,
            '1'..='9' => return Err("a back-reference"),
            _ if escaped.is_ascii_alphanumeric() => return Err(UNUSUAL),
            _ => escaped,
        }))
    }

    fn hexadecimal(&mut self, digits: usize) -> Translated<char> {
        let code: Translated<u32> = (0..digits).try_fold(0, |code, _| {
            Ok(16 * code + self.take()?.to_digit(16).ok_or(UNUSUAL)?)
        });
        char::from_u32(code?).ok_or("half of a surrogate pair")
    }

    fn write(&mut self, member: Member) -> Translated<()> {
        match member {
            Member::Character(only) => self.write_range(only, only)?,
            Member::Class { ranges, is_negated } => {
                (self.out).extend([if is_negated { "[^" } else { "[" }, ranges, "]"]);
            }
        }
        Ok(())
    }

    fn write_range(&mut self, low: char, high: char) -> Translated<()> {
        if high.len_utf16() > 1 || low > high {
            return Err("a character beyond U+FFFF");
        }
        if self.ignores_case && !high.is_ascii() {
            return Err("the flag `i` and a character beyond ASCII");
        }
        let mut write = |low: char, high: char| {
            let _ = write!(self.out, r"\x{{{:x}}}-\x{{{:x}}}", low as u32, high as u32);
        };
        write(low, high);
        for (first, last) in [('a', 'z'), ('A', 'Z')] {
            let (low, high) = (low.max(first), high.min(last));
            if self.ignores_case && low <= high {
                let other_case = |letter| char::from(letter as u8 ^ 0x20);
                write(other_case(low), other_case(high));
            }
        }
        Ok(())
    }
}
