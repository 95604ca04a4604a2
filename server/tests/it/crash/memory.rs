//! Buckets that hold more than their RAM quota.

use serde_json::{Value, json};

use super::{Contents, assert_holds, assert_same, create_bucket, document, fill, read, stat};
use crate::support::{Client, Server, eventually};

const MIB: u64 = 1 << 20;
const BEERS: u64 = 200;

/// A 1 MiB bucket with 0.2 MB of its hot type, and 4 MB of another. Gives the two kinds.
fn crowded() -> (Server, Contents, Contents) {
    let server = Server::start();
    create_bucket(&server, 1);
    let beers = fill(&server, "beer", BEERS, 1000);
    let comments = fill(&server, "comment", 4000, 1000);
    (server, beers, comments)
}

/// Reads the documents, and gives how many came from the disk.
#[track_caller]
fn disk_reads_for(server: &Client, documents: &Contents) -> u64 {
    let before = stat(server, "disk_reads");
    assert_same("documents", &read(server, documents.keys()), documents);
    assert!(stat(server, "ram_used_bytes") <= stat(server, "ram_quota_bytes"));
    stat(server, "disk_reads") - before
}

fn edit_bucket(server: &Client, settings: &Value) {
    server
        .post("/pools/default/buckets/b", settings)
        .expect(200);
}

#[test]
fn a_bucket_four_times_its_quota_serves_everything_and_stays_within_it() {
    let (server, mut all, comments) = crowded();
    all.extend(comments);

    assert!(disk_reads_for(&server, &all) > 3000);
    assert!(stat(&server, "ejections") > 0);
    assert_holds(&server, &all);
    assert!(stat(&server, "ram_used_bytes") <= MIB);
}

#[test]
fn hot_types_stay_resident_while_everything_else_is_read() {
    let (server, beers, comments) = crowded();

    disk_reads_for(&server, &comments);

    assert_eq!(stat(&server, "types/beer/resident_items"), BEERS);
    assert_eq!(disk_reads_for(&server, &beers), 0);
}

#[test]
fn one_scan_does_not_eject_documents_that_are_read_often() {
    let (server, _, comments) = crowded();
    let favourites: Contents = comments.clone().into_iter().step_by(80).collect();
    for _ in 0..4 {
        disk_reads_for(&server, &favourites);
    }

    disk_reads_for(&server, &comments);

    assert_eq!(disk_reads_for(&server, &favourites), 0);
}

#[test]
fn hot_types_return_to_ram_after_a_restart_without_being_read() {
    let (mut server, beers, _) = crowded();
    for restart in [Server::restart, Server::kill_and_restart] {
        server = restart(server);
        eventually("the beers are resident", || {
            stat(&server, "types/beer/resident_items") == BEERS
        });
        assert_eq!(disk_reads_for(&server, &beers), 0);
    }
}

#[test]
fn a_changed_quota_applies_at_once() {
    let (server, beers, comments) = crowded();

    edit_bucket(&server, &json!({"ramQuotaMB": 32}));
    disk_reads_for(&server, &comments);
    assert_eq!(disk_reads_for(&server, &comments), 0);

    edit_bucket(&server, &json!({"ramQuotaMB": 1}));
    eventually("the bucket shrinks", || {
        stat(&server, "ram_used_bytes") <= MIB
    });
    assert_eq!(disk_reads_for(&server, &beers), 0);
}

#[test]
fn a_type_made_hot_comes_into_ram_and_stays() {
    let (server, _, comments) = crowded();
    let users = fill(&server, "user", 100, 1000);
    disk_reads_for(&server, &comments);

    edit_bucket(&server, &json!({"hotTypes": "beer,user"}));

    eventually("the users are resident", || {
        stat(&server, "types/user/resident_items") == 100
    });
    disk_reads_for(&server, &comments);
    assert_eq!(disk_reads_for(&server, &users), 0);
}

#[test]
fn the_quota_wins_over_hot_types_and_the_stats_say_so() {
    let (server, _, comments) = crowded();
    let exceeded = || server.get("/b/_stats").json()["hot_types_exceed_quota"].take();
    assert_eq!(exceeded(), false);

    edit_bucket(&server, &json!({"hotTypes": "comment"}));

    assert!(disk_reads_for(&server, &comments) > 3000);
    eventually("the stats report it", || exceeded() == true);
}

#[test]
fn a_document_larger_than_the_quota_is_stored_and_served_and_ejects_no_hot_type() {
    let (server, beers, _) = crowded();
    let huge = Contents::from([("huge".to_owned(), document("comment", 1, 3 * MIB as usize))]);

    server.load("b", huge.clone());

    disk_reads_for(&server, &huge);
    assert_eq!(disk_reads_for(&server, &beers), 0);
    assert_eq!(disk_reads_for(&server.kill_and_restart(), &huge), 1);
}

#[test]
fn one_bucket_never_ejects_the_documents_of_another() {
    let server = Server::start();
    create_bucket(&server, 1);
    let comments = fill(&server, "comment", 200, 1000);
    let settings = json!({"name": "crowded", "ramQuotaMB": 1});
    server.post("/pools/default/buckets", &settings).expect(202);

    server.load(
        "crowded",
        (0..3000).map(|n| (n.to_string(), document("beer", n, 1000))),
    );

    assert_eq!(disk_reads_for(&server, &comments), 0);
}

#[test]
fn a_document_counts_for_what_the_allocator_gives_it_and_not_much_more() {
    const DOCUMENTS: usize = 100;
    // Each is just past one of the allocator's sizes, where rounding up costs most.
    for bytes in [130, 520, 1030, 4100, 16_400] {
        let server = Server::with_bucket("b");
        for n in 0..DOCUMENTS {
            let reply = server.request("PUT", &format!("/b/docs/{n}"), &[], vec![b'x'; bytes]);
            reply.expect(200);
        }
        let each = stat(&server, "ram_used_bytes") as usize / DOCUMENTS;
        let given = mimalloc::good_size(bytes);
        assert!((given..given + 256).contains(&each), "{bytes}: {each}");
    }
}
