//! Saving a bucket's settings and applying them while it runs.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Bucket;
use crate::disk::DiskTier;
use crate::error::AtPath;
use crate::fs::{FileSystem, replace_file};
use crate::ram::Census;
use crate::{Content, Error, Result, Settings, json};

const FILE_NAME: &str = "settings.json";

pub(super) fn load(folder: &Path) -> Result<Settings> {
    let path = folder.join(FILE_NAME);
    let unusable =
        |reason: String| Error::Storage(format!("{} is unusable: {reason}", path.display()));
    let settings: Settings = serde_json::from_slice(&std::fs::read(&path).at(&path)?)
        .map_err(|error| unusable(error.to_string()))?;
    settings
        .validate()
        .map_err(|error| unusable(error.to_string()))?;
    Ok(settings)
}

pub(super) fn save(files: &dyn FileSystem, folder: &Path, settings: &Settings) -> Result<()> {
    let path = folder.join(FILE_NAME);
    let text = serde_json::to_vec_pretty(settings)
        .map_err(std::io::Error::from)
        .at(&path)?;
    replace_file(files, &path, &text).at(&path)
}

/// Reads every document to find its type. Nothing may be written meanwhile.
pub(super) fn take_census(disk: &dyn DiskTier, settings: &Settings) -> Result<Census> {
    let mut census = Census::new(settings);
    for change in disk.changes(0).feed {
        let change = change?;
        if let Content::Document(document) = &change.content {
            let is_json = document.meta.is_json;
            let type_value = is_json
                .then(|| json::member(&document.body, &settings.type_field))
                .flatten();
            census.add(
                document.meta.seqno,
                type_value,
                change.key.len() + document.body.len(),
            );
        } else if let Some(version) = disk.version(&change.key)? {
            // Its body is damaged, but it still exists.
            census.add(
                version.meta.seqno,
                None,
                change.key.len() + version.body_bytes as usize,
            );
        }
    }
    Ok(census)
}

impl Bucket {
    /// Its current settings. Never waits.
    pub fn settings(&self) -> Arc<Settings> {
        self.settings.load_full()
    }

    /// Changes the settings atomically and durably, and applies them. Returns what `change` does.
    ///
    /// A new type field has every document read again, and writes wait for that.
    pub fn update_settings<T>(&self, change: impl FnOnce(&mut Settings) -> T) -> Result<T> {
        let _configuring = self.configuring.lock();
        self.check_open()?;
        let old = self.settings();
        let mut new = Settings::clone(&old);
        let outcome = change(&mut new);
        if new == *old {
            return Ok(outcome);
        }
        if new.name != old.name {
            return Err(Error::BadSetting {
                field: "name",
                reason: "a bucket cannot be renamed".to_owned(),
            });
        }
        new.validate()?;

        let types_differ = new.type_field != old.type_field || new.hot_types != old.hot_types;
        let writing = types_differ.then(|| self.writing.lock());
        let needs_census = types_differ && !self.ram.keeper().census().suits(&new);
        let census = needs_census
            .then(|| take_census(&*self.disk, &new))
            .transpose()?;
        save(&*self.options.files, &self.folder, &new)?;

        if types_differ {
            self.ram.keeper().reclassify(census, &new.hot_types);
        }
        self.traffic.configure(&new.guardrails);
        let quota_bytes = new.ram_quota_bytes;
        self.settings.store(new.into());
        drop(writing);
        if types_differ || quota_bytes != old.ram_quota_bytes {
            self.fit_quota(quota_bytes as usize);
            self.signals.request_warm_up();
        }
        Ok(outcome)
    }

    fn fit_quota(&self, quota_bytes: usize) {
        self.ram.keeper().set_quota(quota_bytes);
        self.followers.wake();
        // Documents have gone at once. Index updates and views need a moment to let go.
        if self.ram.keeper().is_over_quota() {
            self.run_chore(super::Chore::Checkpoint).ok();
        }
        let started = Instant::now();
        while self.ram.keeper().is_over_quota() && started.elapsed() < self.options.deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}
