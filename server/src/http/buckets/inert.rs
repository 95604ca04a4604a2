//! Couchbase's bucket settings that do not change how documents are kept. They are stored in the
//! bucket's notes and echoed, because programs read back what they set. `numVBuckets` and
//! `replicaNumber` also shape the vBucket map.
//!
//! Each is checked as Couchbase would, since an SDK may abort on a value that it cannot parse.

use serde_json::{Value, json};
use taproom_store::{Settings, VBUCKETS_NOTE};

use crate::http::ApiError;
use crate::http::form::{Form, flag, number};
use crate::node::REPLICAS_NOTE;

enum Values {
    Words(&'static [&'static str]),
    Numbers(u64, u64),
    Flag,
}

const BUCKET_TYPE: &str = "bucketType";
static SETTINGS: [(&str, Values); 13] = [
    (
        BUCKET_TYPE,
        Values::Words(&["couchbase", "membase", "ephemeral", "memcached"]),
    ),
    (REPLICAS_NOTE, Values::Numbers(0, 3)),
    ("replicaIndex", Values::Flag),
    (
        "evictionPolicy",
        Values::Words(&["valueOnly", "fullEviction", "noEviction", "nruEviction"]),
    ),
    (
        "compressionMode",
        Values::Words(&["off", "passive", "active"]),
    ),
    (
        "conflictResolutionType",
        Values::Words(&["seqno", "lww", "custom"]),
    ),
    ("storageBackend", Values::Words(&["couchstore", "magma"])),
    (VBUCKETS_NOTE, Values::Numbers(16, 1024)),
    ("historyRetentionCollectionDefault", Values::Flag),
    ("historyRetentionBytes", Values::Numbers(0, u64::MAX)),
    (
        "historyRetentionSeconds",
        Values::Numbers(0, u32::MAX as u64),
    ),
    ("threadsNumber", Values::Numbers(2, 8)),
    ("rank", Values::Numbers(0, 1000)),
];

impl Values {
    fn read(&self, text: &str) -> Option<Value> {
        match *self {
            Self::Words(words) => words.contains(&text).then(|| text.into()),
            Self::Numbers(least, most) => number(text)
                .filter(|number| (least..=most).contains(number))
                .map(Value::from),
            Self::Flag => flag(text).map(Value::from),
        }
    }

    fn expected(&self) -> String {
        match self {
            Self::Words(words) => format!("one of {}", words.join(", ")),
            Self::Numbers(least, most) => format!("{least} to {most}"),
            Self::Flag => "1 or 0".to_owned(),
        }
    }
}

/// Notes the settings that the form names. An empty value names nothing.
pub(super) fn keep(form: &Form, settings: &mut Settings) -> Result<(), ApiError> {
    for (name, values) in SETTINGS
        .iter()
        .filter(|(name, _)| form.get(name) != Some(""))
    {
        let check = |text| values.read(text).map(|_| text);
        if let Some(text) = form.parse(name, &values.expected(), check)? {
            settings.notes.insert((*name).to_owned(), text.to_owned());
        }
    }
    // Some SDKs find a key's vBucket with a mask.
    if !settings.vbuckets().is_power_of_two() {
        let reason = format!("{VBUCKETS_NOTE} must be a power of two");
        return Err(ApiError::bad_request(reason).blaming(VBUCKETS_NOTE));
    }
    Ok(())
}

/// The settings that have been given a value, as replies spell them.
pub(super) fn chosen(settings: &Settings) -> impl Iterator<Item = (&'static str, Value)> {
    SETTINGS.iter().filter_map(|(name, values)| {
        let value = values.read(settings.notes.get(*name)?)?;
        let is_membase = *name == BUCKET_TYPE && value == "couchbase";
        Some((*name, if is_membase { json!("membase") } else { value }))
    })
}

/// What a bucket reports until it is told otherwise.
pub(super) fn defaults(settings: &Settings) -> [(&'static str, Value); 8] {
    let is_ephemeral = settings
        .notes
        .get(BUCKET_TYPE)
        .is_some_and(|kind| kind == "ephemeral");
    let eviction = if is_ephemeral {
        "noEviction"
    } else {
        "fullEviction"
    };
    [
        (BUCKET_TYPE, json!("membase")),
        (REPLICAS_NOTE, json!(0)),
        ("replicaIndex", json!(false)),
        ("evictionPolicy", json!(eviction)),
        ("compressionMode", json!("off")),
        ("conflictResolutionType", json!("seqno")),
        ("storageBackend", json!("couchstore")),
        (VBUCKETS_NOTE, json!(settings.vbuckets())),
    ]
}
