use super::*;
use crate::engine::{Recount, Update};
use crate::tasks::Health;
use crate::{Key, KeyRef, Kind, Meta, Options, Record, Version};

struct Uncounted;

impl Recount for Uncounted {
    fn type_field(&self) -> &'static str {
        "type"
    }

    fn add(&mut self, _: KeyRef<'_>, _: &Version, _: Option<&[u8]>) {}

    fn remove(&mut self, _: KeyRef<'_>, _: &Version) {}
}

#[test]
fn keys_with_the_same_hash_are_told_apart() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("log");
    let descriptors = Descriptors::new(Options::default().files);
    create(&descriptors, &folder).unwrap();
    let opening = Opening::begin(&descriptors, &folder).unwrap();
    let hints = Hints::new(descriptors.files.clone(), parent.path().join("hints"));
    let scanned = opening.scan(&hints, &mut Uncounted).unwrap();
    let log = opening.finish(scanned.contents, 1 << 20, Health::new("test"));
    let [one, other] = log.contents.locator.colliding_keys().map(Key::from);
    let write = |key: &Key, body: Option<&'static str>| {
        let record = Record {
            key: key.clone(),
            meta: Meta {
                seqno: log.contents.seqno().next(),
                kind: body.map_or(Kind::Delete, |_| Kind::Put),
                ..Meta::default()
            },
            attributes: "".into(),
            body: body.unwrap_or_default().into(),
        };
        let replaces = log.contents.version(key.borrowed()).unwrap();
        let updates = [Update { record, replaces }];
        log.append(&updates, || {}).unwrap();
    };
    let body = |key: &Key| Some(log.contents.get(key.borrowed()).unwrap()?.body);
    let bodies = || [&one, &other].map(body);

    write(&one, Some("1"));
    assert_eq!(bodies(), [Some("1".into()), None]);
    write(&other, Some("2"));
    write(&other, Some("3"));
    assert_eq!(bodies(), [Some("1".into()), Some("3".into())]);
    write(&one, None);
    assert_eq!(bodies(), [None, Some("3".into())]);
}
