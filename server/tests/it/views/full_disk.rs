//! Views leave alone the disk space that deletions and compaction need, and give theirs back.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{define, query};
use crate::support::{Server, bucket_path, eventually};

const DISK_BYTES: u64 = 200 << 20;
const RESERVE_BYTES: u64 = DISK_BYTES / 10;
const DOCUMENTS: u32 = 300;

struct SmallDisk {
    server: Server,
    data: PathBuf,
}

impl SmallDisk {
    /// With documents, and a view that holds their text.
    fn start() -> Option<Self> {
        let (server, data) = Server::start_on_small_disk(DISK_BYTES)?;
        server.create_bucket("b");
        let document = |n| {
            (
                format!("doc{n}"),
                json!({"n": n, "text": "x".repeat(20_000)}),
            )
        };
        server.load("b", (0..DOCUMENTS).map(document));
        define(&server, &with_text());
        assert_eq!(total_rows(&server, "v"), DOCUMENTS);
        Some(Self { server, data })
    }

    fn free_bytes(&self) -> u64 {
        let disk = rustix::fs::statvfs(&self.data).unwrap();
        disk.f_bavail * disk.f_frsize
    }

    /// Takes all but `free_bytes` of the disk.
    fn fill(&self, free_bytes: u64) {
        let filler = vec![1; (self.free_bytes() - free_bytes) as usize];
        fs::write(self.data.join("filler"), filler).unwrap();
    }

    fn view_bytes(&self) -> u64 {
        let files = fs::read_dir(bucket_path(&self.data, "views")).unwrap();
        let sizes = files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len()));
        sizes.sum()
    }

    fn delete(&self, numbers: impl Iterator<Item = u32>) {
        for n in numbers {
            self.server.delete(&format!("/b/docs/doc{n}")).expect(200);
        }
    }

    fn is_failing(&self, work: &str) -> bool {
        let task = json!(format!(r#"{work} the views of "d""#));
        (self.server.failing_tasks("b").as_array().unwrap()).contains(&task)
    }
}

fn with_text() -> Value {
    json!({"v": {"map": "doc => emit(doc.n, doc.text)"}})
}

#[track_caller]
fn total_rows(server: &Server, view: &str) -> Value {
    query(server, &format!("{view}?limit=0")).expect(200).json()["total_rows"].take()
}

#[test]
fn building_and_saving_wait_rather_than_use_the_reserve() {
    let Some(disk) = SmallDisk::start() else {
        return;
    };
    let server = &disk.server;
    disk.fill(RESERVE_BYTES - (1 << 20));
    let view_bytes = disk.view_bytes();

    // A small change is kept in memory, so the view stays current although it cannot be saved.
    disk.delete(0..1);
    assert_eq!(total_rows(server, "v"), DOCUMENTS - 1);
    eventually("saving is reported", || disk.is_failing("saving"));
    let mut views = with_text();
    views["new"] = views["v"].clone();
    define(server, &views);
    assert!(query(server, "new").expect(503).reason().contains("full"));
    eventually("building is reported", || disk.is_failing("building"));
    assert_eq!(disk.view_bytes(), view_bytes);

    fs::remove_file(disk.data.join("filler")).unwrap();
    eventually("both have healed", || {
        server.failing_tasks("b") == json!([])
    });
    assert_eq!(total_rows(server, "new"), DOCUMENTS - 1);
}

#[test]
fn the_files_of_an_emptied_bucket_shrink_even_on_a_full_disk() {
    let Some(disk) = SmallDisk::start() else {
        return;
    };
    assert!(disk.view_bytes() > 5_000_000);
    // Too little for freeing the documents and the view to end the shortage.
    disk.fill(RESERVE_BYTES / 4);

    disk.delete(0..DOCUMENTS);

    eventually("the files shrink", || disk.view_bytes() < 300_000);
    eventually("the view is empty", || {
        query(&disk.server, "v").json()["total_rows"] == 0
    });
}
