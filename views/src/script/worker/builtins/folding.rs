//! Keeps `ı`, `ſ` and the kelvin sign from matching ASCII letters when case is ignored.
//!
//! Without the `u` flag V8 never folds them so, but boa does. To a pattern that cannot name them
//! they are like any other foreign character, so private-use ones take their places in the match.
//! Because `\W` holds those three, boa also matches `s`, `k` and `i` with `[\W]`. So inside a class,
//! `\W` is replaced by ranges that leave them out.

use boa_engine::object::builtins::JsRegExp;
use boa_engine::{Context, JsObject, JsResult, JsString, JsValue, js_string};

use super::refusal::refuse;

/// Each character, and what stands in for it.
const STAND_INS: [(u16, u16); 3] = [(0x131, 0xf8f1), (0x17f, 0xf8f2), (0x212a, 0xf8f3)];

/// `\W` without those characters. A class at each end keeps a hyphen beside it from making a range.
const NOT_WORD: &str = r"\s\0-\x2f:-@\[-^`{-\u0130\u0132-\u017e\u0180-\u2129\u212b-\uffff\s";

/// `original.call(regexp, [input])`, where `original` is boa's `exec`.
pub fn exec(
    original: &JsObject,
    regexp: &JsValue,
    input: JsString,
    context: &mut Context,
) -> JsResult<JsValue> {
    let object = regexp.to_object(context)?;
    let Some((source, flags)) = folding_pattern(&object, context)? else {
        return original.call(regexp, &[input.into()], context);
    };
    let run = |input: JsString, context: &mut Context| {
        let Some(source) = with_classes_written_out(&source) else {
            return original.call(regexp, &[input.into()], context);
        };
        let (twin, place) = (
            JsRegExp::new(source, flags.clone(), context)?,
            js_string!("lastIndex"),
        );
        twin.set(
            place.clone(),
            object.get(place.clone(), context)?,
            true,
            context,
        )?;
        let result = original.call(&twin.clone().into(), &[input.into()], context)?;
        object.set(place.clone(), twin.get(place, context)?, true, context)?;
        Ok(result)
    };
    let is_folded = |unit| STAND_INS.iter().any(|pair| pair.0 == unit);
    let has_folded = !input.as_str().is_latin1() && input.iter().any(is_folded);
    if !has_folded || !is_plain(&source.to_std_string_lossy()) {
        return run(input, context);
    }
    let hidden = swap(&input);
    if hidden.iter().any(is_folded) {
        return Err(refuse(
            "ignoring case in this mix of private-use characters",
        ));
    }
    let result = run(hidden, context)?;
    if let Some(found) = result.as_object() {
        swap_members(&found, context)?;
        if let Some(groups) = found.get(js_string!("groups"), context)?.as_object() {
            swap_members(&groups, context)?;
        }
    }
    Ok(result)
}

/// The source and the flags, if the pattern ignores case without the `u` or `v` flag.
fn folding_pattern(
    regexp: &JsObject,
    context: &mut Context,
) -> JsResult<Option<(JsString, JsString)>> {
    if !regexp.get(js_string!("ignoreCase"), context)?.to_boolean() {
        return Ok(None);
    }
    let mut text = |name: JsString| regexp.get(name, context)?.to_string(context);
    let (source, flags) = (text(js_string!("source"))?, text(js_string!("flags"))?);
    let is_unicode = flags.contains(b'u') || flags.contains(b'v');
    Ok((!is_unicode).then_some((source, flags)))
}

/// `None` if no class has `\W`.
fn with_classes_written_out(source: &JsString) -> Option<JsString> {
    let (mut written, mut is_escaped, mut is_in_class) = (Vec::new(), false, false);
    for unit in source {
        written.push(unit);
        match (is_escaped, u8::try_from(unit)) {
            (true, Ok(b'W')) if is_in_class => {
                written.truncate(written.len() - 2);
                written.extend(NOT_WORD.encode_utf16());
            }
            (false, Ok(bracket @ (b'[' | b']'))) => is_in_class = bracket == b'[',
            _ => {}
        }
        is_escaped = !is_escaped && unit == u16::from(b'\\');
    }
    (written.len() > source.len()).then(|| JsString::from(&written[..]))
}

/// Whether the pattern cannot name the characters or their stand-ins.
fn is_plain(source: &str) -> bool {
    let is_named = |unit| STAND_INS.iter().any(|&(a, b)| unit == a || unit == b);
    let mut range_ends = source
        .split('-')
        .skip(1)
        .filter_map(|rest| rest.chars().next());
    !source.contains(r"\u")
        && !source.encode_utf16().any(is_named)
        && !range_ends.any(|end| end >= 'ı')
}

/// Exchanges the characters and their stand-ins.
fn swap(text: &JsString) -> JsString {
    let other = |unit| {
        let mut pairs = STAND_INS.iter().flat_map(|&(a, b)| [(a, b), (b, a)]);
        pairs
            .find(|pair| pair.0 == unit)
            .map_or(unit, |pair| pair.1)
    };
    JsString::from(&text.iter().map(other).collect::<Vec<_>>()[..])
}

fn swap_members(object: &JsObject, context: &mut Context) -> JsResult<()> {
    for key in object.own_property_keys(context)? {
        if let Some(text) = object.get(key.clone(), context)?.as_string() {
            object.set(key, swap(&text), true, context)?;
        }
    }
    Ok(())
}
