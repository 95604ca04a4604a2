//! JSON text as JavaScript reads and writes it. Both engines use this, so they cannot disagree.
//!
//! Text that is read here has been validated already, by the store or by being written by boa.

pub use taproom_store::json::{code_units, elements, members, write_string};

use crate::collation;

/// The double that a JSON number stands for.
pub fn number(text: &[u8]) -> f64 {
    collation::parse_number(text).unwrap_or(f64::NAN)
}

/// What lies between the quotes of a JSON string.
pub fn unquoted(text: &[u8]) -> &[u8] {
    text.get(1..text.len().saturating_sub(1))
        .unwrap_or_default()
}

/// Appends `JSON.stringify(number)`.
pub fn write_number(out: &mut Vec<u8>, number: f64) {
    if number.is_finite() {
        with_number_text(number, |text| out.extend_from_slice(text.as_bytes()));
    } else {
        out.extend_from_slice(b"null");
    }
}

/// Lends `String(number)` to `use_text`.
pub fn with_number_text<T>(number: f64, use_text: impl FnOnce(&str) -> T) -> T {
    let whole = number as i64;
    #[allow(
        clippy::float_cmp,
        reason = "it asks whether the number is exactly whole"
    )]
    if whole as f64 == number && number.abs() < 1e15 {
        use_text(itoa::Buffer::new().format(whole))
    } else {
        use_text(ryu_js::Buffer::new().format(number))
    }
}

/// Ends an array or object whose every item was followed by a comma.
pub fn close(out: &mut Vec<u8>, bracket: u8) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}
