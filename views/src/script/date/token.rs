//! Splits the text of a date into numbers, words and punctuation.

const MONTHS: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Token {
    Number {
        value: i64,
        digits: usize,
    },
    Sign(i64),
    Symbol(char),
    Month(i64),
    /// `am` or `pm`, as hours to add.
    Meridiem(i64),
    /// A named zone, as hours from UTC.
    Zone(i64),
    Z,
    T,
    Word,
    Space,
    /// Other punctuation, or a remark in parentheses.
    Ignored,
    End,
}

/// Whether JavaScript counts a character as white space.
pub fn is_space(character: char) -> bool {
    (character.is_whitespace() && character != '\u{85}') || character == '\u{feff}'
}

/// Takes the next token off the front of `rest`.
#[inline]
pub fn scan(rest: &mut &str) -> Token {
    let (token, bytes) = match rest.as_bytes() {
        [] | [0, ..] => (Token::End, 0),
        [b'+', ..] => (Token::Sign(1), 1),
        [b'-', ..] => (Token::Sign(-1), 1),
        [symbol @ (b':' | b'.' | b')'), ..] => (Token::Symbol(char::from(*symbol)), 1),
        text @ [b'0'..=b'9', ..] => number(text),
        _ => return scan_text(rest),
    };
    *rest = &rest[bytes..];
    token
}

/// The number that `text` starts with, and its length. Only nine significant digits count.
#[inline]
fn number(text: &[u8]) -> (Token, usize) {
    let (mut value, mut digits) = (0, 0);
    while let Some(digit @ b'0'..=b'9') = text.get(digits) {
        if value < 100_000_000 {
            value = value * 10 + i64::from(digit - b'0');
        }
        digits += 1;
    }
    (Token::Number { value, digits }, digits)
}

/// Takes a word, a remark, or one character that means little.
fn scan_text(rest: &mut &str) -> Token {
    let first = rest.chars().next().unwrap_or_default();
    let mut take = |belongs: &mut dyn FnMut(char) -> bool| {
        let (run, after) = rest.split_at(rest.find(|c| !belongs(c)).unwrap_or(rest.len()));
        *rest = after;
        run
    };
    if first >= 'A' && !is_space(first) {
        return keyword(take(&mut |c| c >= 'A' && !is_space(c)));
    }
    if first == '(' {
        let mut depth = 0;
        take(&mut |c| {
            depth += i64::from(c == '(') - i64::from(c == ')');
            depth > 0 && c != '\0'
        });
        *rest = rest.strip_prefix(')').unwrap_or(rest);
        return Token::Ignored;
    }
    *rest = &rest[first.len_utf8()..];
    if is_space(first) {
        Token::Space
    } else {
        Token::Ignored
    }
}

fn keyword(word: &str) -> Token {
    // No keyword is longer, and a month goes by its first three letters.
    let mut lowered = [0; 4];
    for (letter, byte) in lowered.iter_mut().zip(word.bytes()) {
        *letter = byte.to_ascii_lowercase();
    }
    match &lowered[..word.len().min(lowered.len())] {
        b"am" => Token::Meridiem(0),
        b"pm" => Token::Meridiem(12),
        b"z" => Token::Z,
        b"t" => Token::T,
        b"ut" | b"utc" | b"gmt" => Token::Zone(0),
        b"edt" => Token::Zone(-4),
        b"est" | b"cdt" => Token::Zone(-5),
        b"cst" | b"mdt" => Token::Zone(-6),
        b"mst" | b"pdt" => Token::Zone(-7),
        b"pst" => Token::Zone(-8),
        start => (1..)
            .zip(MONTHS)
            .find(|(_, name)| start.starts_with(name.as_bytes()))
            .map_or(Token::Word, |(month, _)| Token::Month(month)),
    }
}
