//! Scans, which drop most documents by a search of their bytes.

use super::{answers, fails};
use crate::support::{Server, find_in_log, rewrite};

#[test]
fn a_string_is_found_however_it_is_spelled() {
    let server = Server::with_bucket("b");
    let lines = r#"{"id":"plain","doc":{"s":"a/é"}}
{"id":"slash","doc":{"s" : "a\/é"}}
{"id":"unit","doc":{"\u0073":"a/\u00e9"}}
{"id":"elsewhere","doc":{"s":"a/","t":"a/é","o":{"s":"a/é"}}}
{"id":"quote","doc":{"s":"a\"b"}}
"#;
    server.request("POST", "/b/_bulk", &[], lines).expect(200);
    answers(
        &server,
        &[
            (
                "SELECT RAW ARRAY_AGG(META().id) FROM b WHERE s = 'a/é'",
                r#"[["plain","slash","unit"]]"#,
            ),
            (
                r#"SELECT RAW META().id FROM b WHERE s = 'a"b'"#,
                r#"["quote"]"#,
            ),
        ],
    );
}

#[test]
fn a_document_that_damage_has_made_unwanted_fails_the_scan() {
    let server = Server::with_bucket("b");
    let lines = "{\"id\":\"k1\",\"doc\":{\"s\":\"wanted\"}}\n{\"id\":\"k2\",\"doc\":{}}\n";
    server.request("POST", "/b/_bulk", &[], lines).expect(200);
    let folder = server.stop();
    let (segment, offset) = find_in_log(folder.path(), "wanted");
    rewrite(&segment, |log| log[offset] ^= 1);
    let server = Server::start_in(folder, &[]);
    fails(
        &server,
        "SELECT * FROM b WHERE s = 'wanted'",
        5000,
        "fails its checksum",
    );
}
