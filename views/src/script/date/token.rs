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
pub fn scan(rest: &mut &str) -> Token {
    let Some(first) = rest.chars().next().filter(|&c| c != '\0') else {
        return Token::End;
    };
    let mut take = |belongs: &mut dyn FnMut(char) -> bool| {
        let (run, after) = rest.split_at(rest.find(|c| !belongs(c)).unwrap_or(rest.len()));
        *rest = after;
        run
    };
    if first.is_ascii_digit() {
        let run = take(&mut |c| c.is_ascii_digit());
        let significant = run.trim_start_matches('0').bytes().take(9);
        let value = significant.fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
        return Token::Number {
            value,
            digits: run.len(),
        };
    }
    if first >= 'A' && !is_space(first) {
        return keyword(&take(&mut |c| c >= 'A' && !is_space(c)).to_ascii_lowercase());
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
    match first {
        '+' => Token::Sign(1),
        '-' => Token::Sign(-1),
        ':' | '.' | ')' => Token::Symbol(first),
        _ if is_space(first) => Token::Space,
        _ => Token::Ignored,
    }
}

fn keyword(word: &str) -> Token {
    match word {
        "am" => Token::Meridiem(0),
        "pm" => Token::Meridiem(12),
        "z" => Token::Z,
        "t" => Token::T,
        "ut" | "utc" | "gmt" => Token::Zone(0),
        "edt" => Token::Zone(-4),
        "est" | "cdt" => Token::Zone(-5),
        "cst" | "mdt" => Token::Zone(-6),
        "mst" | "pdt" => Token::Zone(-7),
        "pst" => Token::Zone(-8),
        _ => (1..)
            .zip(MONTHS)
            .find(|(_, name)| word.starts_with(name))
            .map_or(Token::Word, |(month, _)| Token::Month(month)),
    }
}
