//! The management routes. An SDK aborts on a reply of the wrong shape, so shapes are pinned here.

use serde_json::{Value, json};

use super::{refused, store};
use crate::support::{Reply, Server, column};

const BUCKETS: &str = "/pools/default/buckets";

fn form(server: &Server, path: &str, fields: &str) -> Reply {
    server.request("POST", &format!("{BUCKETS}{path}"), &[], fields)
}

fn the_node(server: &Server) -> Value {
    json!({
        "hostname": server.http_address().to_string(),
        "configuredHostname": server.http_address().to_string(),
        "clusterCompatibility": 0x0007_0006,
        "otpNode": "taproom@127.0.0.1",
        "thisNode": true,
        "os": std::env::consts::OS,
        "status": "healthy",
        "clusterMembership": "active",
        "version": "7.6.0-0000-community",
        "services": ["index", "kv", "n1ql"],
        "ports": {"direct": server.kv_address().port()},
    })
}

#[test]
fn buckets_and_nodes_have_the_shape_that_sdks_parse() {
    let server = Server::start();
    let as_an_sdk_sends =
        "&name=b&ramQuotaMB=100&bucketType=couchbase&replicaNumber=1&flushEnabled=1";
    let created = form(&server, "", as_an_sdk_sends).expect(202);
    assert!(created.body.is_empty());
    assert_eq!(
        created.header("x-warning"),
        Some("ignored settings: bucketType, replicaNumber")
    );

    let bucket = server.get(&format!("{BUCKETS}/b?")).json();
    assert_eq!(bucket["uuid"].as_str().unwrap().len(), 32);
    let bytes = |name: &str| bucket["basicStats"][name].as_u64().unwrap();
    let mut node = the_node(&server);
    node["couchApiBase"] = json!(format!("{}/b", server.url()));
    let expected = json!({
        "name": "b",
        "uuid": bucket["uuid"],
        "uri": "/pools/default/buckets/b",
        "bucketType": "membase",
        "quota": {"ram": 100 << 20, "rawRAM": 100 << 20},
        "streamingUri": "/pools/default/bucketsStreaming/b",
        "ddocs": {"uri": "/pools/default/buckets/b/ddocs"},
        "nodeLocator": "vbucket",
        "bucketCapabilities": [
            "couchapi", "durableWrite", "xattr", "cccp", "touch", "cbhello", "nodesExt", "collections",
            "rangeScan", "preserveExpiry", "tombstonedUserXAttrs", "subdoc.AccessDeleted",
            "subdoc.DocumentMacroSupport", "subdoc.ReplaceBodyWithXattr", "subdoc.ReplicaRead",
            "subdoc.ReviveDocument",
        ],
        "collectionsManifestUid": "0",
        "hotCollections": "",
        "numVBuckets": 64,
        "vBucketServerMap": {
            "hashAlgorithm": "CRC",
            "numReplicas": 0,
            "serverList": [server.kv_address().to_string()],
            "vBucketMap": vec![[0]; 64],
        },
        "storageBackend": "couchstore",
        "replicaNumber": 1,
        "replicaIndex": false,
        "evictionPolicy": "fullEviction",
        "compressionMode": "off",
        "conflictResolutionType": "seqno",
        "nodes": [node],
        "controllers": {"flush": "/pools/default/buckets/b/controller/doFlush"},
        "basicStats": {"itemCount": 0, "memUsed": bytes("memUsed"), "diskUsed": bytes("diskUsed")},
        "ramQuotaMB": 100,
        "hotTypes": "",
        "typeField": "type",
        "tombstoneRetention": 259_200,
        "maxTTL": 0,
        "flushEnabled": true,
        "durabilityMinLevel": "none",
    });
    assert_eq!(bucket, expected);
    assert_eq!(
        column(&server.get(&format!("{BUCKETS}/")).json(), "uuid"),
        json!([bucket["uuid"]])
    );
    assert_eq!(
        server.get("/pools/default").json()["nodes"],
        json!([the_node(&server)])
    );
}

#[test]
fn an_edit_applies_live_keeps_unnamed_settings_and_survives_a_restart() {
    let server = Server::start();
    let settings =
        json!({"name": "b", "ramQuota": 8, "hotTypes": ["beer", "user"], "typeField": "kind"});
    server.post(BUCKETS, &settings).expect(202);
    server.load("b", [("ipa", json!({"kind": "beer"}))]);
    form(
        &server,
        "/b",
        "name=b&ramQuota=16&maxTTL=500&durabilityMinLevel=majority",
    )
    .expect(200);
    form(&server, "/b", "maxTTL=1&ramQuota=0").expect(400);
    form(&server, "/b", "ramQuota=32&flushEnabled=perhaps").expect(400);
    store(&server, "capped", "1");
    assert!(server.get("/b/docs/capped").header("x-expires").is_some());
    let stats = server.get("/b/_stats").json();
    assert_eq!(
        (&stats["items"], &stats["ram_quota_bytes"]),
        (&json!(2), &json!(16 << 20))
    );
    assert_eq!(stats["types"]["beer"]["items"], 1);

    let bucket = server.restart().get(&format!("{BUCKETS}/b")).json();
    let kept = [
        "ramQuotaMB",
        "hotTypes",
        "typeField",
        "maxTTL",
        "durabilityMinLevel",
        "controllers",
    ];
    assert_eq!(
        json!(kept.map(|name| &bucket[name])),
        json!([16, "beer,user", "kind", 500, "majority", {}])
    );
}

#[test]
fn settings_with_no_effect_are_kept_echoed_and_exported() {
    let server = Server::start();
    let mut settings = json!({
        "name": "b",
        "bucketType": "ephemeral",
        "replicaNumber": 2,
        "replicaIndex": true,
        "evictionPolicy": "nruEviction",
        "compressionMode": "active",
        "conflictResolutionType": "lww",
        "storageBackend": "magma",
        "numVBuckets": 128,
        "historyRetentionBytes": 1_u64 << 32,
    });
    server.post(BUCKETS, &settings).expect(202);
    form(&server, "/b", "replicaNumber=3&compressionMode=").expect(200);
    settings["replicaNumber"] = json!(3);

    let server = server.restart();
    let bucket = server.get(&format!("{BUCKETS}/b")).json();
    let export = server.get("/b/_export").text();
    let header: Value = serde_json::from_str(export.lines().next().unwrap()).unwrap();
    for (name, value) in settings.as_object().unwrap().iter().skip(1) {
        assert_eq!(
            (&bucket[name], &header["settings"][name]),
            (value, value),
            "{name}"
        );
    }
    let layout = &bucket["vBucketServerMap"];
    assert_eq!(
        (&layout["numReplicas"], &layout["vBucketMap"]),
        (&json!(0), &json!(vec![[0]; 128]))
    );
}

#[test]
fn a_refusal_blames_its_field_as_sdks_expect() {
    let server = Server::with_bucket("b");
    let taken = form(&server, "", "name=b").expect(400).json();
    assert_eq!(
        taken["errors"],
        json!({"name": "Bucket with given name already exists"})
    );
    for (path, fields, field) in [
        ("", "ramQuota=1", "name"),
        ("", "name=_b", "name"),
        ("", "name=..%2Fb", "name"),
        ("", "name=metrics", "name"),
        ("", "name=c&ramQuota=0", "ramQuota"),
        ("", "name=c&ramQuota=18446744073709551615", "ramQuota"),
        ("", "name=c&ramQuotaMB=lots", "ramQuotaMB"),
        ("", "name=c&maxTTL=-5", "maxTTL"),
        ("", "name=c&durabilityMinLevel=high", "durabilityMinLevel"),
        ("", "name=c&bucketType=wooden", "bucketType"),
        ("", "name=c&replicaNumber=4", "replicaNumber"),
        ("/b", "numVBuckets=100", "numVBuckets"),
        ("", "{\"name\":", "_"),
        ("/b", "name=c", "name"),
    ] {
        let error = form(&server, path, fields).expect(400).json();
        assert_eq!(error["errors"], json!({field: error["reason"]}), "{fields}");
    }
    assert_eq!(column(&server.get(BUCKETS).json(), "name"), json!(["b"]));
    for (path, status) in [("/c", 404), ("/b/nothing", 404), ("/b/ddocs", 405)] {
        assert!(form(&server, path, "").expect(status).json()["errors"].is_object());
    }
}

#[test]
fn flushing_needs_the_setting_and_dropping_frees_the_name() {
    let server = Server::with_bucket("b");
    store(&server, "k", "1");
    form(&server, "/b/controller/doFlush", "").expect(200);
    server.get("/b/docs/k").expect(404);

    store(&server, "k", "1");
    form(&server, "/b", "flushEnabled=0").expect(200);
    refused(
        form(&server, "/b/controller/doFlush", ""),
        400,
        "Flush is disabled for the bucket",
    );
    server.get("/b/docs/k").expect(200);

    server.delete(&format!("{BUCKETS}/b")).expect(200);
    refused(
        server.delete(&format!("{BUCKETS}/b")),
        404,
        "non existent bucket",
    );
    refused(
        server.get(&format!("{BUCKETS}/b")),
        404,
        "resource not found",
    );
    refused(server.get("/b/docs/k"), 404, "no bucket");
    server.create_bucket("b");
    refused(server.restart().get("/b/docs/k"), 404, "no document");
}

#[test]
fn a_bucket_may_be_named_like_the_start_of_a_route() {
    let server = Server::start();
    for name in [
        "query",
        "pool",
        "poolside",
        "metric",
        "docs",
        "50%25",
        "settings",
        "node",
        "nodes",
        "ui",
        "whoami",
        "clusterInit",
    ] {
        form(&server, "", &format!("name={name}")).expect(202);
        server
            .put(&format!("/{name}/docs/service"), &json!(name))
            .expect(200);
        assert_eq!(server.get(&format!("/{name}/docs/service")).json(), name);
    }
}

#[test]
fn design_documents_are_listed_in_the_shape_that_sdks_parse() {
    let server = Server::with_bucket("b");
    let design = json!({"views": {"v": {"map": "function (doc) { emit(1); }"}}});
    server.put("/b/_design/dev_x", &design).expect(201);
    let listed = server.get(&format!("{BUCKETS}/b/ddocs")).json();
    let revision = listed["rows"][0]["doc"]["meta"]["rev"].as_str().unwrap();
    assert!(revision.starts_with("1-"));
    let meta = json!({"id": "_design/dev_x", "rev": revision});
    assert_eq!(
        listed,
        json!({"rows": [{"doc": {"meta": meta, "json": design}}]})
    );
}

#[test]
fn the_number_of_vbuckets_is_not_said_to_be_ignored() {
    let server = Server::start();
    let created = form(&server, "", "name=b&numVBuckets=128").expect(202);
    assert_eq!(created.header("x-warning"), None);
    let edited = form(&server, "/b", "numVBuckets=256&rank=1").expect(200);
    assert_eq!(edited.header("x-warning"), Some("ignored settings: rank"));
}
