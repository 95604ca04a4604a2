//! Creates and drops buckets. One exists exactly while the map has it.
//!
//! Its rows are made first, while the map lists it as a draft, and are deleted later, as garbage.

use std::time::Duration;

use taproom_store::{Error, PartitionId, Result, Settings, Store};

use super::editor::Editor;
use crate::catalog::Snapshot;
use crate::map;

/// For a new bucket's owners to serve. After that, requests wait for them instead.
const SERVICE_PATIENCE: Duration = Duration::from_secs(5);

pub async fn create_bucket(editor: &Editor, store: &Store, settings: &Settings) -> Result<()> {
    settings.validate()?;
    store.check_room_for(&settings.name)?;
    let uuid = uuid::Uuid::new_v4().simple().to_string();
    let added = async {
        let databases = draft(editor, &uuid, settings).await;
        add(editor, &uuid, settings, &databases.map_err(Error::of_read)?).await
    };
    let revision = match added.await {
        Ok(revision) => revision,
        Err(error) => {
            // If this fails too, the draft goes when this node does.
            let forget = editor.edit_map(|map, _| {
                map.drafts.remove(&uuid);
                Ok(())
            });
            forget.await.ok();
            return Err(error);
        }
    };
    editor.acknowledge(revision).await?;
    let ids = || (0..settings.shared_partitions()).map(PartitionId);
    let is_served = |it: &Snapshot| !it.map.knows(&uuid) || ids().all(|id| it.is_served(&uuid, id));
    editor.session.wait_for(SERVICE_PATIENCE, is_served).await;
    Ok(())
}

/// Gives the number of each partition's database.
async fn draft(editor: &Editor, uuid: &str, settings: &Settings) -> Result<Vec<usize>> {
    let announce = editor.edit_map(|map, snapshot| {
        map.drafts.insert(uuid.to_owned(), snapshot.this_node);
        Ok(())
    });
    announce.await?;
    editor.save_draft(uuid, settings).await?;
    let (map, given) = (
        &editor.session.snapshot().map,
        editor.session.databases.all(),
    );
    let numbers = map::databases_for(map, settings.shared_partitions().into());
    if numbers.iter().any(|&number| number >= given.len()) {
        let reason = "this node was not given all of the cluster's databases";
        return Err(Error::Unavailable(reason.to_owned()));
    }
    for (number, listed) in given.iter().enumerate() {
        let placed = (0..).map(PartitionId).zip(&numbers);
        let ids: Vec<_> = (placed.filter_map(|(id, &it)| (it == number).then_some(id))).collect();
        if !ids.is_empty() {
            listed.log.create_parts(uuid, &ids).await?;
        }
    }
    Ok(numbers)
}

async fn add(editor: &Editor, uuid: &str, settings: &Settings, databases: &[usize]) -> Result<u64> {
    let added = editor.edit_map(|map, snapshot| {
        if snapshot.uuid_of(&settings.name).is_some() {
            return Err(Error::BucketExists(settings.name.clone()));
        }
        // Other nodes may have added buckets since this one counted its own.
        Store::check_room_beside(map.buckets.len())?;
        if !map.drafts.contains_key(uuid) {
            let reason = "this node lost its lease while it created the bucket; retry";
            return Err(Error::Unavailable(reason.to_owned()));
        }
        map::add_bucket(map, uuid, databases);
        Ok(())
    });
    added.await
}

pub async fn drop_bucket(editor: &Editor, name: &str) -> Result<()> {
    let dropped = editor.edit_map(|map, snapshot| {
        let uuid = snapshot.uuid_of(name);
        map::drop_bucket(map, uuid.ok_or_else(|| Error::NoBucket(name.to_owned()))?);
        Ok(())
    });
    editor.acknowledge(dropped.await?).await
}
