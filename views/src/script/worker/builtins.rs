//! The functions that Couchbase gives to views, and the places where boa is made to act like V8.

use std::cell::RefCell;
use std::sync::LazyLock;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use boa_engine::native_function::NativeFunctionPointer;
use boa_engine::object::FunctionObjectBuilder;
use boa_engine::object::builtins::{JsArray, JsDate};
use boa_engine::property::PropertyDescriptor;
use boa_engine::value::PreferredType;
use boa_engine::{
    Context, JsArgs, JsNativeError, JsObject, JsResult, JsString, JsValue, NativeFunction,
    js_string,
};
use icu_collator::CollatorBorrowed;

use super::values;
use crate::script::date;
use crate::script::protocol::Role;
use crate::script::rows::RowBuffer;

const MAX_LOG_LINE_CHARS: usize = 1024;
/// For one chunk of documents. More are dropped, so that a script cannot fill the disk quickly.
const MAX_LOG_LINES: usize = 100;

thread_local! {
    /// What the running call has emitted.
    pub static ROWS: RefCell<RowBuffer> = RefCell::default();
    static LOG: RefCell<Vec<String>> = RefCell::default();
}

/// What scripts have logged since the last time.
pub fn take_log() -> Vec<String> {
    LOG.take()
}

/// Adds the built-ins to a new context, and returns its original `JSON.stringify`.
pub fn install(role: Role, context: &mut Context) -> JsResult<JsObject> {
    let json = context.intrinsics().objects().json();
    // With this, a script could put text of its own choosing into a row.
    json.delete_property_or_throw(js_string!("rawJSON"), context)?;
    let stringify = json
        .get(js_string!("stringify"), context)?
        .to_object(context)?;
    let emit = match role {
        Role::Map => NativeFunction::from_copy_closure_with_captures(
            |_, args, stringify, context| emit(args, stringify, context),
            stringify.clone(),
        ),
        Role::Reduce => NativeFunction::from_fn_ptr(|_, _, _| Ok(JsValue::undefined())),
    };
    context.register_global_builtin_callable(js_string!("emit"), 2, emit)?;
    let globals: [(&str, NativeFunctionPointer); 4] = [
        ("sum", sum),
        ("dateToArray", date_to_array),
        ("decodeBase64", decode_base64),
        ("log", log),
    ];
    for (name, function) in globals {
        context.register_global_builtin_callable(
            name.into(),
            1,
            NativeFunction::from_fn_ptr(function),
        )?;
    }
    // These two are CouchDB's, whose design documents people import.
    let array = context.intrinsics().constructors().array().constructor();
    define(
        &context.global_object(),
        "isArray",
        array.get(js_string!("isArray"), context)?,
    );
    define(&context.global_object(), "toJSON", stringify.clone());
    replace_date(context)?;
    let string_prototype = context.intrinsics().constructors().string().prototype();
    define_method(&string_prototype, "localeCompare", locale_compare, context);
    Ok(stringify)
}

fn define(object: &JsObject, name: &str, value: impl Into<JsValue>) {
    let property = PropertyDescriptor::builder()
        .value(value)
        .writable(true)
        .enumerable(false)
        .configurable(true);
    object.insert_property(JsString::from(name), property);
}

fn define_method(object: &JsObject, name: &str, method: NativeFunctionPointer, context: &Context) {
    let builder = FunctionObjectBuilder::new(context.realm(), NativeFunction::from_fn_ptr(method));
    define(object, name, builder.name(name).length(1).build());
}

fn emit(args: &[JsValue], stringify: &JsObject, context: &mut Context) -> JsResult<JsValue> {
    let key = values::to_json(args.get_or_undefined(0), stringify, context)?;
    let value = values::to_json(args.get_or_undefined(1), stringify, context)?;
    ROWS.with_borrow_mut(|rows| rows.push(&key, &value))
        .map_err(|limit| JsNativeError::range().with_message(limit))?;
    Ok(JsValue::undefined())
}

fn sum(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let list = args.get_or_undefined(0).to_object(context)?;
    let length = list
        .get(js_string!("length"), context)?
        .to_length(context)?;
    (0..length).try_fold(JsValue::new(0), |total, index| {
        total.add(&list.get(index, context)?, context)
    })
}

fn date_to_array(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let argument = args.get_or_undefined(0);
    if argument.is_null_or_undefined() {
        let message = format!(
            "dateToArray needs a date, a string or a number, and was given {}",
            argument.display()
        );
        return Err(JsNativeError::typ().with_message(message).into());
    }
    let parts = date::to_array(time_of(argument, context)?);
    Ok(parts.map_or_else(JsValue::null, |parts| {
        JsArray::from_iter(parts.map(values::number), context).into()
    }))
}

fn decode_base64(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let refuse = |why: String| {
        JsNativeError::typ().with_message(format!("decodeBase64 needs base64 text: {why}"))
    };
    let text = args
        .get_or_undefined(0)
        .as_string()
        .ok_or_else(|| refuse("this is not a string".into()))?;
    let bytes = BASE64
        .decode(text.to_std_string_lossy())
        .map_err(|error| refuse(error.to_string()))?;
    Ok(JsArray::from_iter(bytes.into_iter().map(JsValue::from), context).into())
}

fn log(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let argument = args.get_or_undefined(0);
    let text = argument.to_string(context)?;
    LOG.with_borrow_mut(|lines| {
        if lines.len() < MAX_LOG_LINES {
            lines.push(
                text.as_str()
                    .code_points_lossy()
                    .take(MAX_LOG_LINE_CHARS)
                    .collect(),
            );
        }
    });
    Ok(JsValue::undefined())
}

/// Without `Intl`, boa compares code units, which puts `B` before `a`.
fn locale_compare(this: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    static ROOT: LazyLock<CollatorBorrowed<'static>> = LazyLock::new(|| {
        let (preferences, options) = Default::default();
        CollatorBorrowed::try_new(preferences, options).expect("the root collation is compiled in")
    });
    let left = this.require_object_coercible()?.to_string(context)?;
    let right = args.get_or_undefined(0).to_string(context)?;
    Ok((ROOT.compare_utf16(&left.to_vec(), &right.to_vec()) as i32).into())
}

/// Puts a `Date` in front of boa's that reads text with [`date::parse`].
fn replace_date(context: &mut Context) -> JsResult<()> {
    let original = context.intrinsics().constructors().date();
    let (original, prototype) = (original.constructor(), original.prototype());
    let builder =
        FunctionObjectBuilder::new(context.realm(), NativeFunction::from_fn_ptr(construct_date));
    let date: JsObject = builder
        .name("Date")
        .length(7)
        .constructor(true)
        .build()
        .into();
    define(&date, "prototype", prototype.clone());
    for name in ["now", "UTC"] {
        define(&date, name, original.get(JsString::from(name), context)?);
    }
    define_method(
        &date,
        "parse",
        |_, args, context| Ok(parse_date(&args.get_or_undefined(0).to_string(context)?).into()),
        context,
    );
    define(&prototype, "constructor", date.clone());
    define(&context.global_object(), "Date", date);
    Ok(())
}

fn construct_date(
    new_target: &JsValue,
    args: &[JsValue],
    context: &mut Context,
) -> JsResult<JsValue> {
    let original = context.intrinsics().constructors().date().constructor();
    let Some(new_target) = new_target.as_constructor() else {
        return original.call(&JsValue::undefined(), args, context);
    };
    let date = match args {
        [value] => original.construct(
            &[time_of(value, context)?.into()],
            Some(&new_target),
            context,
        ),
        _ => original.construct(args, Some(&new_target), context),
    };
    date.map(JsValue::from)
}

/// The time that `new Date(value)` holds.
fn time_of(value: &JsValue, context: &mut Context) -> JsResult<f64> {
    if let Some(date) = value
        .as_object()
        .and_then(|object| JsDate::from_object(object).ok())
    {
        return date.get_time(context)?.to_number(context);
    }
    let primitive = value.to_primitive(context, PreferredType::Default)?;
    match primitive.as_string() {
        Some(text) => Ok(parse_date(&text)),
        None => primitive.to_number(context).map(date::clip),
    }
}

fn parse_date(text: &JsString) -> f64 {
    date::parse(&text.to_std_string_lossy())
}
