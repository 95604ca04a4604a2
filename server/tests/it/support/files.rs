//! Finding, changing and making up files.

use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

/// A path, such as `log` or `views`, in the folder of the only bucket.
pub fn bucket_path(data: &Path, name: &str) -> PathBuf {
    let bucket = fs::read_dir(data.join("buckets")).unwrap().next().unwrap();
    bucket.unwrap().path().join(name)
}

/// Every file below `folder`, in order of name.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.map(walkdir::DirEntry::into_path).collect()
}

/// The log segment that holds `text`, and where.
pub fn find_in_log(data: &Path, text: &str) -> (PathBuf, usize) {
    let search = |file: PathBuf| {
        let offset = memchr::memmem::find(&fs::read(&file).unwrap(), text.as_bytes())?;
        Some((file, offset))
    };
    files(&bucket_path(data, "log"))
        .into_iter()
        .find_map(search)
        .unwrap()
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

/// A data folder that some release wrote, copied so that it may be opened.
pub fn copy_of_fixture(name: &str) -> tempfile::TempDir {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let (source, folder) = (fixtures.join(name), tempfile::tempdir().unwrap());
    for entry in WalkDir::new(&source).min_depth(1) {
        let entry = entry.unwrap();
        let copy = (folder.path()).join(entry.path().strip_prefix(&source).unwrap());
        if entry.file_type().is_dir() {
            fs::create_dir(copy).unwrap();
        } else {
            fs::copy(entry.path(), copy).unwrap();
        }
    }
    folder
}
