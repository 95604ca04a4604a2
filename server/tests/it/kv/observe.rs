//! OBSERVE, with which libcouchbase waits for `persist_to`.

use super::wire::*;
use crate::support::Server;

const OBSERVE: u8 = 0x92;

fn entry(vbucket: u8, key: &str) -> Vec<u8> {
    [&[0, vbucket, 0, key.len() as u8], key.as_bytes()].concat()
}

#[test]
fn what_is_observed_is_on_disk() {
    let server = Server::with_bucket("b");
    let mut wire = Wire::open(&server, IN_ORDER);
    let cas = wire.expect(OK, &set("kept", "1")).cas;
    wire.expect(OK, &set("gone", "1"));
    let deleted = number(&wire.expect(OK, &request(DELETE, "gone")).extras[8..]);

    let (kept, gone) = (entry(7, "kept"), entry(9, "gone"));
    let observe = request(OBSERVE, "").value([&kept[..], &gone].concat());
    assert_eq!(
        wire.expect(OK, &observe).value,
        [
            &kept[..],
            &[0x01],
            &cas.to_be_bytes(),
            &gone,
            &[0x80],
            &[0; 8]
        ]
        .concat()
    );
    let seqnos = wire.expect(OK, &request(OBSERVE_SEQNO, "").value([0; 8]));
    assert!(number(&seqnos.value[11..19]) >= deleted);

    wire.expect(INVALID, &observe.clone().value(&kept[..6]));
    wire.expect(NOT_SUPPORTED, &observe.clone().value(kept.repeat(10_001)));
    Wire::connect(&server).expect(NO_ACCESS, &observe);
}
