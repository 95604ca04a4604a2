//! What is compiled, and when the compiled path hands over to boa.

use super::{batch, check, in_boa, in_plan};

const BEER: &str = r#"{"type":"beer","name":"Été Ale","brewery_id":"b","tags":["x","y"],"ratings":{"525":4,"30":5},"updated":"2010-07-22 20:00:20"}"#;

#[test]
fn everyday_views_never_need_boa() {
    for body in [
        "switch (doc.type) { case 'brewery': emit([meta.id]); break; case 'beer': if (doc.brewery_id) emit([doc.brewery_id, meta.id]); }",
        "if (doc.country, doc.city) emit([doc.country, doc.city], 1); else if (doc.name) emit([doc.name], 1);",
        "var total = 0, n = 0; for (user in doc.ratings) { total += doc.ratings[user]; n++; } emit(total / n, {name: doc.name, n: n});",
        "if (Array.isArray(doc.tags)) for (const tag of doc.tags) emit(tag.toLowerCase(), null);",
        "doc.name.split(' ').forEach(word => emit(word.slice(0, 2), doc));",
        "if ('updated' in doc && doc.hasOwnProperty('type') && doc.tags.indexOf('y') > 0) emit(dateToArray(doc.updated));",
        "var at = new Date(doc.updated); emit([at.getFullYear(), at.getMonth() + 1, at.getUTCDate()], at);",
        r"doc.name.replace(/[^\w\s]/g, '').split(/\s+/).forEach(word => emit(word, /ale/i.test(word)));",
        r"var parts = doc.updated.match(/^(\d{4})-(\d\d)/); if (parts) emit([parts[1], parts[2]]);",
        "emit(/(a+)+$/.test('aaaaaaaaaaaa!'));",
    ] {
        let (checked, batch) = (
            check(&format!("function (doc, meta) {{ {body} }}")),
            batch([BEER]),
        );
        let rows = in_plan(&checked, &batch)
            .remove(0)
            .unwrap_or_else(|| panic!("unsure: {body}"));
        assert!(!rows.is_empty(), "{body}");
        assert_eq!(in_boa(&checked, &batch, [0]), [Ok(rows)], "{body}");
    }
}

#[test]
fn the_construct_that_prevents_a_plan_is_named() {
    for (body, cause) in [
        (
            "emit(/a(?=b)/)",
            "a regular expression with a look-around or a named group",
        ),
        (
            r"emit(/(a)\1/)",
            "a regular expression with a back-reference",
        ),
        (
            "emit(/(a*)+/)",
            "a regular expression with a repetition of what may be empty",
        ),
        (
            "emit(/(?:(a)|b)+/)",
            "a regular expression with a group within a repetition",
        ),
        (
            "emit(/(?:a{99}){99}/)",
            "a regular expression with too many parts or repetitions",
        ),
        (
            "emit(/^a/m)",
            "a regular expression with a flag other than `g` and `i`",
        ),
        ("emit(/ab{0}/)", "a regular expression with a count of zero"),
        ("emit(new Date())", "`new Date`"),
        ("emit(doc.tags.sort())", "the method `sort`"),
        ("emit(Math.random())", "`Math.random`"),
        ("emit(doc.n | 0)", "the operator `|`"),
        ("emit = 1", "`emit`"),
        (
            "'use strict'; n = 1",
            "assignment to an undeclared name in strict mode",
        ),
    ] {
        assert_eq!(
            check(&format!("function (doc) {{ {body} }}"))
                .plan
                .unwrap_err(),
            cause
        );
    }
}

#[test]
fn a_run_that_would_hurt_the_server_is_handed_to_boa() {
    for body in [
        "for (;;);",
        "(function again() { again() })()",
        "(function twice(n) { if (n) { twice(n - 1); twice(n - 1) } })(40)",
        "var text = 'x'; for (;;) text += text",
        "var list = []; for (;;) list.push(list.slice())",
        "var list = [1]; for (var e of list) list.push(e)",
        "var text = 'a'; for (var i = 0; i < 14; i++) text += text; text.match(/a*b|a/g)",
        "var text = 'xx'; for (;;) text = text.replace(/x/g, text)",
        "(function again() { return 'x'.replace(/x/, again) })()",
        "var o = {}; o.o = o; emit(o)",
        "var v = []; for (var i = 0; i < 60; i++) v = [v, v]; emit(1, v)",
        "var v = 'x'; for (var i = 0; i < 12; i++) v += v; emit(v)",
    ] {
        assert_eq!(
            in_plan(
                &check(&format!("function (doc) {{ {body} }}")),
                &batch([BEER])
            ),
            [None],
            "{body}"
        );
    }
}
