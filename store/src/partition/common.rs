//! What a bucket shares with its partitions.

use std::sync::Arc;

use arc_swap::ArcSwap;

use crate::Settings;
use crate::ram::Quota;
use crate::resources::Resources;
use crate::tasks::{Health, Lane};
use crate::traffic::Traffic;
use crate::watch::Signals;

pub(crate) struct Common {
    pub resources: Arc<Resources>,
    pub settings: Arc<ArcSwap<Settings>>,
    pub quota: Arc<Quota>,
    pub traffic: Arc<Traffic>,
    pub signals: Arc<Signals>,
    pub health: Health,
    pub reads: Lane,
    pub writes: Lane,
    pub syncs: Lane,
    pub scans: Lane,
    pub chores: Lane,
    pub peer_work: Lane,
    pub copying: Lane,
}

impl Common {
    pub fn new(resources: &Arc<Resources>, settings: Settings) -> Arc<Self> {
        let clock = resources.options.clock.clone();
        Arc::new(Self {
            quota: Quota::new(settings.ram_quota_bytes as usize).into(),
            traffic: Traffic::new(&settings.guardrails, &settings.manifest, clock).into(),
            signals: Arc::default(),
            health: Health::new(format!("bucket {}", settings.name)),
            settings: ArcSwap::from_pointee(settings).into(),
            reads: resources.reads.lane(),
            writes: resources.writes.lane(),
            syncs: resources.syncs.lane(),
            scans: resources.scans.lane(),
            chores: resources.chores.lane(),
            peer_work: resources.peer_work.lane(),
            copying: resources.copying.lane(),
            resources: resources.clone(),
        })
    }
}
