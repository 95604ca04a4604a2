//! The data folder, as someone with a shell sees it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use walkdir::WalkDir;

use crate::support::{bucket_path, eventually, serve_command};

/// Starts a server that must refuse the folder, and gives its message.
pub fn refusal(data: &Path) -> String {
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
