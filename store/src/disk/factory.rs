//! Opens local engines, and holds what all of them share.

use std::path::Path;
use std::sync::Arc;

use super::compactor::{Compactor, Counts};
use super::keys::{Checkpointer, KeyIndex, OpenTrees, resume};
use super::local::LocalEngine;
use super::log::{self, Descriptors};
use super::recovery::{Paths, Recovered, recover};
use crate::engine::{Context, EngineFactory, Opened};
use crate::space::SpaceMeter;
use crate::tasks::Pool;
use crate::{Options, Result};

/// Writers may be waiting for a checkpoint, so it does not queue behind a compaction.
const CHECKPOINT_THREADS: usize = 2;
const COMPACTION_THREADS: usize = 2;

pub(crate) struct LocalEngines {
    options: Options,
    space: Arc<SpaceMeter>,
    descriptors: Arc<Descriptors>,
    open_trees: Arc<OpenTrees>,
    checkpoints: Pool,
    compactions: Pool,
}

impl LocalEngines {
    pub fn new(options: &Options, space: Arc<SpaceMeter>) -> Self {
        Self {
            descriptors: Descriptors::new(options.files.clone()),
            options: Options {
                segment_bytes: options.segment_bytes.min(space.max_segment_bytes()),
                ..options.clone()
            },
            space,
            open_trees: Arc::default(),
            checkpoints: Pool::new("checkpoint", CHECKPOINT_THREADS),
            compactions: Pool::new("compact", COMPACTION_THREADS),
        }
    }
}

impl EngineFactory for LocalEngines {
    fn create(&self, folder: &Path) -> Result<()> {
        log::create(&self.descriptors, &Paths(folder.to_owned()).log())
    }

    fn open(&self, mut context: Context<'_>) -> Result<Opened> {
        let (options, paths) = (&self.options, Paths(context.folder.clone()));
        let Recovered {
            log,
            hints,
            has_recounted,
            keys,
            memo,
        } = recover(&paths, &self.descriptors, options, &mut context)?;
        let health = context.health;
        let log = Arc::new(log);
        let index = Arc::new(KeyIndex::new(
            paths.sled(),
            &self.open_trees,
            context.memory,
            options.checkpoint_keys,
            health.clone(),
        ));
        let checkpointer = Arc::new(Checkpointer::new(
            index.clone(),
            log.clone(),
            self.space.clone(),
        ));
        resume(&index, &checkpointer, &log, keys);
        let compactor = Arc::new(Compactor {
            log: log.clone(),
            index: index.clone(),
            space: self.space.clone(),
            clock: options.clock.clone(),
            retention: context.retention,
            hints,
            type_field: context.type_field,
            counts: Counts::default(),
        });

        let remedy = "It is tried again. If this goes on, check the disk.";
        let own_checkpointer = checkpointer.clone();
        let checkpoint = move || own_checkpointer.step();
        let engine = LocalEngine {
            checkpoints: (self.checkpoints.lane()).task(
                "checkpointing",
                remedy,
                &health,
                checkpoint,
            ),
            compactions: (self.compactions.lane()).task(
                "compaction",
                remedy,
                &health,
                compactor.clone().steps(),
            ),
            paths,
            files: options.files.clone(),
            has_background: options.background,
            space: self.space.clone(),
            log: log.clone(),
            index,
            checkpointer,
            compactor,
        };
        engine.wake_tasks();
        Ok(Opened {
            engine: Box::new(engine),
            memo,
            has_recounted,
            last_cas: log.contents.last_cas(),
        })
    }
}
