//! Finding, changing and making up files.

use std::fs;
use std::path::{Path, PathBuf};

/// A path, such as `log` or `views`, in the folder of the only bucket.
pub fn bucket_path(data: &Path, name: &str) -> PathBuf {
    let bucket = fs::read_dir(data.join("buckets")).unwrap().next().unwrap();
    bucket.unwrap().path().join(name)
}

pub fn rewrite(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
}

/// `text` after a byte order mark.
pub fn utf_16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(to_bytes)
        .collect()
}
