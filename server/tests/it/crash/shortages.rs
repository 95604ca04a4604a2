//! Running out of descriptors or of disk, and sled failing, while the server is at work.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::{Contents, assert_holds, create_bucket, document, fill, stat};
use crate::support::{Client, Server, bucket_path, eventually};

const MIB: u64 = 1 << 20;

fn wait_until_healed(server: &Client) {
    eventually("the key index has caught up, and nothing fails", || {
        stat(server, "pending_index_updates") < 8 && server.failing_tasks("b") == json!([])
    });
}

#[test]
fn a_log_may_have_more_segments_than_the_process_has_descriptors() {
    let start = |folder| {
        let mut limited = Command::new("sh");
        limited.args(["-c", r#"ulimit -n 96 && exec "$@""#, "sh"]);
        Server::start_under(limited, folder, &["--segment-bytes", "4096"])
    };
    let server = start(tempfile::tempdir().unwrap());
    create_bucket(&server, 1);
    let contents: Contents = (0..300)
        .map(|n| (format!("beer:{n}"), document("beer", n, 5000)))
        .collect();
    for (key, body) in &contents {
        server.put(&format!("/b/docs/{key}"), body).expect(200);
    }

    let segments = fs::read_dir(bucket_path(server.data_dir(), "log"));
    assert!(segments.unwrap().count() >= 300);
    assert_holds(&server, &contents);
    assert_holds(&start(server.kill()), &contents);
}

#[test]
fn damage_to_sled_while_loading_is_reported_and_mended() {
    let server = Server::start();
    create_bucket(&server, 1);
    // Long keys that share little, since sled keeps a few hundred pages whatever its cache size.
    let beer = |n| (format!("beer:{n}:{n:0230}"), document("beer", n, 0));
    let mut contents = Contents::new();
    for start in (0..24_000).step_by(1000) {
        let batch: Vec<_> = (start..start + 1000).map(beer).collect();
        server.load("b", batch.clone());
        contents.extend(batch);
    }
    wait_until_healed(&server);

    let sled = bucket_path(server.data_dir(), "keys/sled/db");
    let size = fs::metadata(&sled).unwrap().len();
    let mut file = fs::File::options().write(true).open(sled).unwrap();
    std::io::Write::write_all(&mut file, &vec![0x5a; size as usize]).unwrap();
    contents.extend(fill(&server, "ale", 5000, 0));

    assert_holds(&server, &contents);
    assert!(server.output().contains("the key index failed"));
    wait_until_healed(&server);
    assert_holds(&server, &contents);
}

#[cfg(target_os = "linux")]
fn on_small_disk(bytes: u64) -> Option<(Server, std::path::PathBuf)> {
    let (server, data) = Server::start_on_small_disk(bytes)?;
    create_bucket(&server, 8);
    Some((server, data))
}

#[cfg(target_os = "linux")]
#[test]
fn a_disk_that_was_full_for_a_while_needs_no_restart() {
    let Some((server, data)) = on_small_disk(100 * MIB) else {
        return;
    };
    let mut contents = fill(&server, "beer", 5000, 10);

    fs::write(data.join("filler"), vec![1; 100 * MIB as usize]).unwrap_err();
    eventually("the key index is reported", || {
        let stats = server.get("/b/_stats").json();
        stats["problems"].to_string().contains("the key index")
    });
    assert!(server.get("/b/_stats").json()["write_error"].is_string());
    server.put("/b/docs/refused", &json!(1)).expect(507);
    let listed = server.get("/b/_all_docs?limit=2").expect(200).json();
    assert_eq!(listed["rows"][1]["id"], "beer:1");

    fs::remove_file(data.join("filler")).unwrap();
    contents.extend(fill(&server, "ale", 5000, 10));
    wait_until_healed(&server);
    assert_holds(&server, &contents);
}

#[cfg(target_os = "linux")]
#[test]
fn a_disk_that_documents_have_filled_is_freed_by_deleting_them() {
    let Some((server, _)) = on_small_disk(40 * MIB) else {
        return;
    };
    let bulk = |lines: Vec<Value>| {
        let lines: Vec<_> = lines.iter().map(Value::to_string).collect();
        let send = || server.request("POST", "/b/_bulk", &[], lines.join("\n"));
        // Writes wait while compaction makes room, and on a busy machine that outlasts a deadline.
        let mut replies = std::iter::repeat_with(send).take(10);
        let reply = replies.find(|reply| reply.status != 503).unwrap();
        // If the disk filled up between two requests, the second is refused as a whole.
        match reply.status {
            507 => reply.json(),
            _ => reply.expect(200).json()["errors"].take(),
        }
    };
    let key = |n| format!("{n:0200}");
    let mut count = 0;
    loop {
        let line = |n| json!({"id": key(n), "doc": document("beer", 1, 100)});
        let errors = bulk((count..count + 500).map(line).collect());
        if errors != json!([]) {
            assert!(errors.to_string().contains("full"), "{errors}");
            break;
        }
        count += 500;
    }

    // In an order that leaves no segment wholly dead until the end.
    let mut numbers: Vec<_> = (0..count).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut numbers);
    for numbers in numbers.chunks(500) {
        let line = |&n| json!({"id": key(n), "deleted": true});
        assert_eq!(bulk(numbers.iter().map(line).collect()), json!([]));
    }

    eventually("documents are accepted again", || {
        server.put("/b/docs/new", &document("beer", 1, 0)).status == 200
    });
    eventually("the folder has shrunk", || {
        stat(&server, "disk_bytes") < 14 * MIB
    });
}
