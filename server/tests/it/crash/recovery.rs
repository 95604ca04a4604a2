//! Starting on a folder that has been torn, damaged, or written by someone else.

use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use fastrand::Rng;

use super::{Contents, assert_holds, assert_same, create_bucket, document, fill, read};
use crate::support::{Server, bucket_path, eventually, files, find_in_log, rewrite, serve_command};

const IN_THE_BODY: isize = 20;
const IN_THE_HEAD: isize = -50;

/// Starts a server that must refuse the folder, and gives its message.
fn refusal(data: &Path) -> String {
    let output = tempfile::NamedTempFile::new().unwrap();
    let printed = || fs::read_to_string(output.path()).unwrap();
    let file = || Stdio::from(output.as_file().try_clone().unwrap());
    let mut server = serve_command(data, &[])
        .stdout(file())
        .stderr(file())
        .spawn()
        .unwrap();
    eventually("the server exits or starts", || {
        server.try_wait().unwrap().is_some() || printed().contains("HTTP on")
    });
    server.kill().unwrap();
    assert_eq!(server.wait().unwrap().code(), Some(1), "{}", printed());
    printed()
}

/// A bucket of several segments that has seen overwrites and deletes, with its view built.
fn used_server() -> (Server, Contents) {
    let server = Server::start_with(&["--segment-bytes", "65536"]);
    create_bucket(&server, 1);
    // Enough keys that the index has to be written to the disk.
    let mut contents = fill(&server, "filler", 1500, 0);
    contents.extend(fill(&server, "beer", 300, 300));
    contents.extend(fill(&server, "comment", 300, 300));
    contents.extend(fill(&server, "beer", 100, 200));
    for key in (0..300).step_by(30).map(|n| format!("comment:{n}")) {
        server.delete(&format!("/b/docs/{key}")).expect(200);
        contents.remove(&key);
    }
    contents.extend(fill(&server, "last", 1, 300));
    assert_holds(&server, &contents);
    eventually("the key index has files", || {
        bucket_path(server.data_dir(), "keys/sled/db").exists()
    });
    (server, contents)
}

/// Checks that everything is there, and that a new write lasts.
#[track_caller]
fn assert_recovered(server: Server, mut contents: Contents) {
    assert_holds(&server, &contents);
    contents.extend(fill(&server, "afterwards", 3, 10));
    assert_holds(&server.kill_and_restart(), &contents);
}

#[test]
fn a_torn_tail_is_cut_off_and_nothing_before_it_is_lost() {
    let tears: [fn(&mut Vec<u8>); 3] = [
        |log| log.extend([0; 4096]),
        |log| log.extend([0xff; 3]),
        |log| log.extend_from_within(log.len() - 500..log.len() - 100),
    ];
    for tear in tears {
        let (server, contents) = used_server();
        let folder = server.kill();

        rewrite(&find_in_log(folder.path(), "<last 0>").0, tear);

        assert_recovered(Server::start_in(folder, &[]), contents);
    }
}

/// Harms the bucket's `keys` or `views` folder in each way, after both kinds of stop.
fn assert_rebuilt(name: &str) {
    fn each_file(folder: &Path, change: fn(&mut Vec<u8>)) {
        for file in files(folder) {
            rewrite(&file, change);
        }
    }
    let harms: [fn(&Path); 4] = [
        |folder| fs::remove_dir_all(folder).unwrap(),
        |folder| each_file(folder, |bytes| Rng::with_seed(1).fill(bytes)),
        |folder| each_file(folder, |bytes| bytes.truncate(bytes.len() / 2)),
        |folder| {
            each_file(folder, |bytes| {
                bytes
                    .iter_mut()
                    .skip(5000)
                    .step_by(3000)
                    .for_each(|byte| *byte ^= 1);
            });
        },
    ];
    for (number, harm) in harms.into_iter().enumerate() {
        for end in [Server::stop, Server::kill] {
            eprintln!("harm {number}");
            let (server, contents) = used_server();
            let folder = end(server.restart());
            let derived = bucket_path(folder.path(), name);
            assert!(!files(&derived).is_empty());

            harm(&derived);

            assert_recovered(Server::start_in(folder, &[]), contents);
        }
    }
}

#[test]
fn a_missing_or_damaged_key_index_is_rebuilt() {
    assert_rebuilt("keys");
}

#[test]
fn missing_or_damaged_view_files_are_rebuilt() {
    assert_rebuilt("views");
}

#[test]
fn a_key_index_and_views_from_an_earlier_day_catch_up() {
    let (server, mut contents) = used_server();
    let folder = server.stop();
    let derived = ["keys", "views"].map(|name| bucket_path(folder.path(), name));
    let old_files = derived.iter().flat_map(|folder| files(folder));
    let saved: Vec<_> = old_files
        .map(|file| (fs::read(&file).unwrap(), file))
        .collect();
    let server = Server::start_in(folder, &[]);
    contents.extend(fill(&server, "comment", 50, 10));
    server.delete("/b/docs/beer:5").expect(200);
    contents.remove("beer:5");
    assert_holds(&server, &contents);
    let folder = server.stop();

    for folder in &derived {
        fs::remove_dir_all(folder).unwrap();
    }
    for (bytes, file) in saved {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, bytes).unwrap();
    }

    assert_recovered(Server::start_in(folder, &[]), contents);
}

/// Flips a bit at some distance from the text of `comment:7`. Gives the segment's name.
fn damage_a_record(data: &Path, distance: isize) -> String {
    let (segment, offset) = find_in_log(data, "<comment 7>");
    rewrite(&segment, |log| log[offset.strict_add_signed(distance)] ^= 1);
    segment.file_name().unwrap().to_str().unwrap().to_owned()
}

#[test]
fn a_damaged_body_is_reported_with_its_file_and_offset_and_never_served() {
    let (server, mut contents) = used_server();
    let folder = server.stop();
    let segment = damage_a_record(folder.path(), IN_THE_BODY);

    let server = Server::start_in(folder, &[]);

    let reason = server.get("/b/docs/comment:7").expect(500).reason();
    assert!(
        reason.contains(&segment) && reason.contains("offset"),
        "{reason}"
    );
    contents.remove("comment:7");
    assert_same("the others", &read(&server, contents.keys()), &contents);

    let repaired = Contents::from([("comment:7".to_owned(), document("comment", 7, 10))]);
    server.load("b", repaired.clone());
    assert_eq!(read(&server, repaired.keys()), repaired);
}

#[test]
fn recovery_stops_at_a_damaged_record_head_until_told_to_skip_it() {
    let (server, mut contents) = used_server();
    let cursor = server.get("/b/_changes?since=now").json()["next"].take();
    let folder = server.stop();
    let segment = damage_a_record(folder.path(), IN_THE_HEAD);
    fs::remove_dir_all(bucket_path(folder.path(), "keys")).unwrap();

    let message = refusal(folder.path());
    for expected in [&segment, "offset", "--skip-damaged"] {
        assert!(message.contains(expected), "{message}");
    }

    let server = Server::start_in(folder, &["--skip-damaged"]);
    server.get("/b/docs/comment:7").expect(404);
    // A reader of the feed still has that document.
    let resumed = format!("/b/_changes?since={}", cursor.as_str().unwrap());
    server.get(&resumed).expect(410);
    contents.remove("comment:7");
    assert_recovered(server, contents);
}

#[test]
fn a_second_server_on_the_folder_is_refused_and_disturbs_nothing() {
    let (server, contents) = used_server();

    let message = refusal(server.data_dir());

    assert!(message.contains("another"), "{message}");
    assert!(
        message.contains(server.data_dir().to_str().unwrap()),
        "{message}"
    );
    assert_recovered(server, contents);
}

#[test]
fn a_start_waits_for_the_lock_of_a_server_that_is_still_dying() {
    let folder = Server::with_bucket("b").kill();
    let lock = fs::File::open(folder.path().join("LOCK")).unwrap();
    lock.lock().unwrap();
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(100));
        lock.unlock().unwrap();
    });

    Server::start_in(folder, &[]).get("/b/_stats").expect(200);
}

#[test]
fn a_folder_in_a_newer_format_is_refused_and_left_as_it_is() {
    let folder = used_server().0.stop();
    rewrite(&folder.path().join("FORMAT"), |format| {
        *format = String::from_utf8_lossy(format)
            .replace('2', "3")
            .into_bytes();
    });
    let snapshot = || {
        let files = files(folder.path()).into_iter();
        files
            .map(|file| (fs::read(&file).unwrap(), file))
            .collect::<Vec<_>>()
    };
    let before = snapshot();

    let message = refusal(folder.path());

    assert!(message.contains("newer"), "{message}");
    assert!(snapshot() == before);
}
