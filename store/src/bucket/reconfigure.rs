//! Putting new settings in force in a bucket's open partitions.

use std::sync::Arc;
use std::time::Instant;

use crate::partition::{Common, Partition};
use crate::{Result, Settings};

/// `save` makes them durable. It is called once nothing else can fail, and before they take effect.
pub(super) fn apply(
    common: &Common,
    copies: &[Arc<Partition>],
    new: Settings,
    save: impl FnOnce(&Settings) -> Result<()>,
) -> Result<()> {
    let (old, new) = (common.settings.load_full(), Arc::new(new));
    if new == old {
        return Ok(());
    }
    let publish = || {
        save(&new).map(|()| {
            common.traffic.configure(&new.guardrails, &new.manifest);
            common.settings.store(new.clone());
        })
    };
    let types_differ = new.type_field != old.type_field
        || new.hot_types != old.hot_types
        || !new.hot_collection_ids().eq(old.hot_collection_ids());
    let drops = (old.manifest.collections()).any(|it| new.manifest.has_dropped(it.id));
    if types_differ || drops {
        let _pauses: Vec<_> = copies.iter().map(|copy| copy.writer.pause()).collect();
        let censuses = copies.iter().map(|copy| {
            let suits = copy.ram().accounts(|accounts| accounts.census.suits(&new));
            (!suits).then(|| copy.take_census(&new)).transpose()
        });
        let censuses = censuses.collect::<Result<Vec<_>>>()?;
        publish()?;
        for (copy, census) in copies.iter().zip(censuses) {
            copy.ram().set_types(census, &new);
            copy.follow_drops();
        }
        common.signals.raise();
    } else {
        publish()?;
    }
    if types_differ {
        for copy in copies {
            copy.ram().reclassify();
        }
    }
    if types_differ || new.ram_quota_bytes != old.ram_quota_bytes {
        common.quota.set_total(new.ram_quota_bytes as usize);
        let deadline = Instant::now() + common.resources.options.deadline;
        for copy in copies {
            copy.adjust_to_ram(deadline);
        }
    }
    Ok(())
}
