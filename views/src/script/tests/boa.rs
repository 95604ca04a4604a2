//! What scripts can and cannot see in boa.

use super::{mapped, run_all};
use crate::script::protocol::Role;
use crate::script::worker::{self, Sandbox};

fn value_of(expression: &str) -> String {
    let rows = mapped(
        &format!("function (doc, meta) {{ emit(0, {expression}) }}"),
        &["{}"],
    )
    .remove(0);
    rows.strip_prefix("0 ").unwrap_or(&rows).to_owned()
}

#[test]
fn nothing_carries_from_one_document_to_the_next() {
    for (look, change) in [
        ("typeof leak", "leak = 1"),
        ("typeof leak", "for (leak in {a: 1});"),
        ("typeof leak", "[leak] = [1]"),
        ("typeof leak", "this.leak = 1"),
        ("typeof leak", "(0, eval)('var leak = 1')"),
        (
            "typeof leak",
            "Object.defineProperty(globalThis, 'leak', {value: 1})",
        ),
        ("typeof sum", "sum = 1"),
        ("typeof escape", "delete globalThis.escape"),
        ("helper.count", "helper.count++"),
        ("typeof arguments.callee.leak", "arguments.callee.leak = 1"),
        ("typeof {}.leak", "var o = {}; o['__pro' + 'to__'].leak = 1"),
        ("typeof [][0]", "Array.prototype.push(1)"),
        (
            "'a'.trim()",
            "String.prototype.trim = function () { return 1 }",
        ),
        (
            "typeof [].keys().leak",
            "Object.getPrototypeOf([].keys()).leak = 1",
        ),
        ("typeof emit.leak", "emit.leak = 1"),
        (
            "typeof Math.map",
            "Object.setPrototypeOf(Math, Array.prototype)",
        ),
        (
            "Object.isExtensible(JSON)",
            "Object.preventExtensions(JSON)",
        ),
    ] {
        let source = format!(
            "var helper = {{count: 0}}; function (doc) {{ emit({look}); if (doc.change) {{ {change}; emit({look}) }} }}"
        );
        let rows = mapped(
            &source,
            &["{}", "{}", r#"{"change":1}"#, "{}", r#"{"change":1}"#, "{}"],
        );
        let (clean, changed) = (rows[0].as_str(), rows[2].as_str());
        assert_eq!(
            rows,
            [clean, clean, changed, clean, changed, clean],
            "{change}"
        );
        let after = changed
            .strip_prefix(clean)
            .unwrap_or_else(|| panic!("{change}: {changed}"));
        assert_ne!(
            after.trim(),
            clean,
            "the document that made the change must see it: {change}"
        );
    }
}

#[test]
fn the_functions_of_couchbase_and_couchdb_are_there() {
    assert_eq!(
        value_of("[sum([1, 2.5]), sum([]), sum(['a', 1])]"),
        r#"[3.5,0,"0a1"]"#
    );
    assert_eq!(
        value_of("dateToArray('2010-07-22 20:00:20')"),
        "[2010,7,22,20,0,20]"
    );
    assert_eq!(
        value_of("[dateToArray(new Date(-1)), dateToArray('soon')]"),
        "[[1969,12,31,23,59,59],null]"
    );
    assert_eq!(value_of("decodeBase64('AP8=')"), "[0,255]");
    assert_eq!(value_of("[isArray([]), toJSON([1])]"), r#"[true,"[1]"]"#);
    for bad in [
        "dateToArray(null)",
        "decodeBase64('AP8')",
        "decodeBase64(1)",
    ] {
        assert!(value_of(bad).starts_with("TypeError"), "{bad}");
    }
}

#[test]
fn dates_and_comparisons_act_as_in_v8() {
    assert_eq!(
        value_of("new Date('2010/07/22 20:00:20 +0200')"),
        r#""2010-07-22T18:00:20.000Z""#
    );
    assert_eq!(
        value_of("Date.parse('July 22, 2010') === Date.UTC(2010, 6, 22)"),
        "true"
    );
    assert_eq!(
        value_of("[new Date(2010, 6).getUTCHours(), typeof Date(), new Date(0) instanceof Date]"),
        r#"[0,"string",true]"#
    );
    assert_eq!(
        value_of(
            "new (class extends Date { y() { return this.getFullYear() } })('1 May 1999').y()"
        ),
        "1999"
    );
    assert_eq!(value_of("'a'.localeCompare('B')"), "-1");
}

#[test]
fn meta_describes_the_document() {
    let expected = r#"{"id":"key","rev":"3-0000000000000abc0000003c00000007","seq":"12","vb":"656","expiration":60,"flags":7,"type":"base64","att_reason":"non-JSON mode","xattrs":{}}"#;
    assert_eq!(
        mapped("(doc, meta) => emit(doc, meta)", &["hi"]),
        [format!(r#""aGk=" {expected}"#)]
    );
}

#[test]
fn documents_are_read_as_json_parse_reads_them() {
    let body = r#" {"b":1,"2":"\ud800\u00e9\/","b":1.50,"__proto__":[-0,1e400,9007199254740993]} "#;
    let expected = r#"{"2":"\ud800é/","b":1.5,"__proto__":[0,null,9007199254740992]} null"#;
    assert_eq!(mapped("doc => emit(doc)", &[body]), [expected]);
}

#[test]
fn emit_throws_just_past_each_limit() {
    let outcomes = |source, sizes: [&str; 2]| {
        mapped(source, &sizes)
            .iter()
            .map(|rows| rows.starts_with("RangeError"))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        outcomes("n => emit('k'.repeat(n - 2))", ["4095", "4096"]),
        [false, true]
    );
    assert_eq!(
        outcomes(
            "n => { emit(1, 2); emit(3, 'v'.repeat(n - 5)) }",
            ["1048576", "1048577"]
        ),
        [false, true]
    );
    assert_eq!(
        outcomes(
            "n => { var v = '[['; while (n--) v = [v]; emit(1, v) }",
            ["256", "257"]
        ),
        [false, true]
    );
}

#[test]
fn whatever_is_thrown_becomes_one_short_reason_and_the_next_document_is_fine() {
    let source = "function (doc) { emit(1); eval(doc) }";
    let scripts = [
        "null.x",
        "throw new Error('no')",
        "throw {forbidden: 1}",
        "throw 'x'.repeat(9999)",
        "(function f() { f() })()",
        "0",
    ];
    let bodies = scripts.map(|script| format!("{script:?}"));
    let reasons = mapped(source, &bodies.each_ref().map(String::as_str));
    assert!(reasons[0].starts_with("TypeError: "), "{}", reasons[0]);
    let expected = [
        "Error: no",
        r#"{"forbidden":1}"#,
        &"x".repeat(500),
        "recursion is too deep: the limit is 2000 calls",
        "1 null",
    ];
    assert_eq!(reasons[1..], expected);
}

#[test]
fn a_failure_names_its_line() {
    let source = "// towns\nfunction (doc) {\n  emit(doc.n);\n  emit(doc.brewer.town);\n  emit(Object.keys(doc.hops));\n}";
    let reasons = mapped(source, &["{}", r#"{"brewer":{}}"#]);
    assert!(
        reasons[0].ends_with(" at line 4") && reasons[1].ends_with(" at line 5"),
        "{reasons:?}"
    );
}

#[test]
fn raw_json_is_absent() {
    assert_eq!(value_of("typeof JSON.rawJSON"), r#""undefined""#);
}

#[test]
fn a_reduction_is_json_of_bounded_size() {
    let source = "function (keys, values, again) { emit(1); return again ? 'x'.repeat(values[0]) : keys[0] }";
    let mut sandbox = Sandbox::new(worker::check(source, Role::Reduce).unwrap().program);
    let results = run_all(
        &mut sandbox,
        &[
            "[[[1]],[2],false]",
            "[[],[],false]",
            "[null,[65533],true]",
            "[null,[65534],true]",
        ],
    );
    assert_eq!(results[..2], [Ok("[1]".into()), Ok("null".into())]);
    assert_eq!(results[2].as_ref().map(String::len), Ok(65_535));
    assert!(
        results[3]
            .as_ref()
            .unwrap_err()
            .contains("reduction too large")
    );
}
