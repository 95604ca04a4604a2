//! Writing for people. Keys, file names and reasons come from outside, and must not be able to
//! send commands to a terminal.

use std::fmt::Display;
use std::io::{self, Write as _};

/// `text` with control characters, and those that reverse the text's direction, escaped.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control()
            || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Writes one line to standard error. If nobody is listening, the command carries on.
pub fn say(message: impl Display) {
    writeln!(io::stderr(), "{}", printable(&message.to_string())).ok();
}
