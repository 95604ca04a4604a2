//! `users.json`: `{"users":{NAME:{"password":KEYS,"buckets":RIGHTS}}}`, readable by its owner only.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::keys::Password;
use super::{Directory, Rights, User};

pub const NAME: &str = "users.json";

#[derive(Serialize, Deserialize)]
struct Contents {
    users: BTreeMap<String, Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    password: Password,
    buckets: Rights,
}

/// A missing file means no users. A damaged one is an error: it must not be overwritten.
pub fn load(folder: &Path) -> io::Result<Directory> {
    let bytes = match fs::read(folder.join(NAME)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Directory::new()),
        read => read?,
    };
    let contents: Contents = serde_json::from_slice(&bytes)?;
    let users = contents.users.into_iter().map(|(name, entry)| {
        (
            name.clone(),
            Arc::new(User::new(name, entry.password, entry.buckets)),
        )
    });
    Ok(users.collect())
}

/// Replaces the file. After a crash it is the old one or the new one; on return, the new one.
pub fn save(folder: &Path, directory: &Directory) -> io::Result<()> {
    let users = directory.iter().map(|(name, user)| {
        (
            name.clone(),
            Entry {
                password: user.password.clone(),
                buckets: user.buckets().clone(),
            },
        )
    });
    let bytes = serde_json::to_vec_pretty(&Contents {
        users: users.collect(),
    })?;

    let draft = folder.join(format!("{NAME}.new"));
    let mut file = OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(&draft)?;
    file.write_all(&bytes)?;
    file.sync_all()?;
    fs::rename(&draft, folder.join(NAME))?;
    File::open(folder)?.sync_all()
}
