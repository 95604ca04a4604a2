//! Copies an owner's log to another database. The cleaner must not run meanwhile.

use std::sync::Arc;
use std::time::Duration;

use taproom_store::{Error, Result, Seqno};
use tokio::time::sleep;

use super::appender::Appender;
use super::shared::{FULL_BYTES, Group, Reading, Rewrite, SharedLog};

const RETRY_DELAY: Duration = Duration::from_millis(250);

pub(super) struct Mover<'a> {
    from: &'a Appender,
    to: Arc<dyn SharedLog>,
    /// How much the other database has, once it has been emptied.
    copied: Option<Seqno>,
    /// A group whose outcome is unknown. It is sent again as it is, since one that was read anew
    /// from the same place might differ from it.
    unanswered: Option<Group>,
}

impl<'a> Mover<'a> {
    pub fn new(from: &'a Appender, to: Arc<dyn SharedLog>) -> Self {
        Self {
            from,
            to,
            copied: None,
            unanswered: None,
        }
    }

    /// Copies until little is left. It fails only if this epoch cannot finish the move.
    pub async fn approach(&mut self, note: impl Fn(Option<&Error>)) -> Result<()> {
        loop {
            let step = self.step().await;
            note(step.as_ref().err());
            match step {
                Ok(bytes) if bytes < FULL_BYTES / 16 => return Ok(()),
                Ok(_) => {}
                Err(Error::NotOwner) => return Err(Error::NotOwner),
                Err(_) => sleep(RETRY_DELAY).await,
            }
        }
    }

    /// Copies the rest, once nothing more is appended.
    pub async fn finish(&mut self) -> Result<()> {
        while self.copied != Some(self.from.marks().head) {
            self.step().await?;
        }
        Ok(())
    }

    /// Copies one page, and gives its size.
    async fn step(&mut self) -> Result<usize> {
        let after = match self.copied {
            Some(copied) => copied,
            None => self.begin().await?,
        };
        self.copied = Some(after);
        let group = match self.unanswered.clone() {
            Some(group) => group,
            None => self.next_group(after).await?,
        };
        self.unanswered = Some(group.clone());
        let stored = self.to.append(&self.from.claim, &group).await?;
        stored.ok_or(Error::NotOwner)?;
        (self.copied, self.unanswered) = (Some(group.last), None);
        Ok(if group.is_flush {
            FULL_BYTES
        } else {
            group.records.len()
        })
    }

    async fn begin(&self) -> Result<Seqno> {
        let Appender { log, claim, .. } = self.from;
        // A rewrite that was given up may still arrive, and must find itself refused.
        let marks = log.fence(claim, None).await?.ok_or(Error::NotOwner)?;
        let nothing = Rewrite {
            rewrites: marks.rewrites + 1,
            ..Rewrite::default()
        };
        let marks = log.rewrite(claim, &nothing).await?.ok_or(Error::NotOwner)?;
        let begun = self.to.begin_copy(claim, marks.purged).await?;
        (begun.map(|it| it.head).filter(|head| *head == Seqno::START)).ok_or(Error::NotOwner)
    }

    async fn next_group(&self, after: Seqno) -> Result<Group> {
        let known = self.from.marks().head;
        let page = self
            .from
            .log
            .read(&self.from.claim.part, after, known)
            .await?;
        let page = page.ok_or(Error::NotOwner)?;
        match page.reading(after, known) {
            Reading::Wait => Err(Error::Busy("a flush is under way")),
            Reading::Flush => Ok(Group {
                last_cas: page.marks.last_cas,
                ..Group::flush(after, page.marks.flushed)
            }),
            Reading::Records => Ok(Group {
                after,
                last: page.last,
                last_cas: page.marks.last_cas,
                records: page.records,
                is_flush: false,
            }),
        }
    }
}
