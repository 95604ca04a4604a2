//! The forms in which people save functions.

use super::mapped;
use crate::script::protocol::Role;
use crate::script::reads::Fields;
use crate::script::{builtin_reduce_name, worker};

#[test]
fn every_form_seen_in_the_wild_is_accepted_and_compiled() {
    for source in [
        "function (doc) { emit(doc.n) }",
        "function(doc){emit(doc.n)};",
        "\u{feff} function (doc) {\r\n emit(doc.n);\r\n} ;\r\n",
        "// a function (of sorts)\n/* 🍺 */ function (doc) { emit(doc.n) } // the end",
        "function /* no name */ (doc) { emit(doc.n) }",
        "function same(n) { return n }\nvar unused = function () {}\nfunction (doc) { emit(same(doc.n)) }",
        "function (doc) { emit(same(doc.n)) }\nfunction same(n) { return n }",
        "function map(doc) { emit(doc.n) }",
        "function map(doc) { emit(doc.n) }\nmap",
        "function same(n) { return n } function map(doc) { emit(same(doc.n)) };",
        "function map(doc) { emit(same(doc.n)) } function same(n) { return n }",
        "function map(doc) { emit(same(doc.n)) } function same(n) { var map = n; return map }",
        "(function (doc) { emit(doc.n) })",
        "(function () { return function (doc) { emit(doc.n) } })()",
        "doc => emit(doc.n)",
        "/* é */ (doc, meta) => { emit(doc.n) };",
        "const map = (doc) => { emit(doc.n) };",
        "'use strict'; function (doc) { emit(doc.n) }",
    ] {
        assert_eq!(mapped(source, &[r#"{"n":4}"#]), ["4 null"], "{source}");
        assert!(super::check(source).plan.is_ok(), "{source}");
    }
}

#[test]
fn a_refusal_names_the_cause_and_the_place() {
    for (source, expected) in [
        ("", "does not hold a function"),
        ("42", "does not hold a function"),
        ("[1]", "not a value of type object"),
        ("nonsense", "ReferenceError: nonsense is not defined"),
        ("function (doc) { emit(", "ends too soon"),
        ("function (doc) { emit(1 2) }", "line 1, column 25"),
        (
            "// é\r\nfunction (doc) {\r\n  emit(doc.);\r\n}",
            "line 3, column 12",
        ),
        (
            "function (doc) { for each (x in doc) emit(x) }",
            "`for each (x in list)`",
        ),
        ("function (doc) { emit(K) }\nvar K = 1", "must come before"),
        ("}); (function () {", "never opened"),
        ("function* (doc) { emit(1) }", "SyntaxError"),
        ("async (doc) => { emit(1) }", "async"),
    ] {
        let error = worker::check(source, Role::Map).map(|_| ()).unwrap_err();
        assert!(error.contains(expected), "{source}: {error}");
    }
}

#[test]
fn only_the_members_that_are_read_are_sent_to_boa() {
    let read = |body: &str| {
        super::check(&format!("function (doc, meta) {{ {body} }}"))
            .reads
            .doc
    };
    let only = |names: &[&str]| Fields::Only(names.iter().map(ToString::to_string).collect());
    assert_eq!(
        read("if (doc && doc.a) emit(doc['b'].c, doc.d.trim())"),
        only(&["a", "b", "d"])
    );
    assert_eq!(read("emit(meta.id)"), only(&[]));
    for body in [
        "emit(doc)",
        "emit(doc[meta.id])",
        "for (var k in doc) emit(k)",
        "emit({doc})",
        "emit(doc || 1)",
        "emit(arguments[0].a)",
        "emit(eval('doc.a'))",
        "emit(doc.valueOf().a)",
        "emit(doc.valueOf?.().a)",
        "emit(doc?.a)",
        "var {a} = doc; emit(a)",
    ] {
        assert_eq!(read(body), Fields::All, "{body}");
    }
}

#[test]
fn a_built_in_reduce_may_have_comments_around_it() {
    assert_eq!(
        builtin_reduce_name(" // rows\n _count; /* all */\n"),
        Some("_count")
    );
    assert_eq!(builtin_reduce_name("_mean"), Some("_mean"));
    assert_eq!(builtin_reduce_name("_ => 1"), None);
    assert_eq!(builtin_reduce_name("function () {}"), None);
}
