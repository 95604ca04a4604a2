//! One connection's loop: read what has arrived, answer all of it, write once.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use taproom_store::{KeyRef, MAX_DOCUMENT_BYTES, MAX_SYSTEM_ATTRIBUTE_BYTES, Reading};
use tokio::io::AsyncWriteExt;

use super::batch::Batch;
use super::command::{Command, Request};
use super::features::Feature;
use super::frame::{Frames, Header, Parts};
use super::input::{Input, Received};
use super::jobs::{Job, Jobs};
use super::map::{self, MapWatch};
use super::opcode::{Control, Opcode};
use super::output::{Output, ReplyTo};
use super::session::Session;
use super::status::{Failure, Status};
use super::{compression, control, key, read, scan};
use crate::access::{Extent, Rights};
use crate::insight::{CommandCounts, Operation, Timer};
use crate::net::{self, BudgetFull, FREE_BYTES, Lease, Phase, Requester, Stream};
use crate::node::Node;

/// The largest document, with room for its key, extras and paths.
const MAX_FRAME_BYTES: usize = MAX_DOCUMENT_BYTES + MAX_SYSTEM_ATTRIBUTE_BYTES + FREE_BYTES;
/// How many pipelined reads have their documents brought into the CPU's cache together.
const PREFETCH_FRAMES: usize = 16;

/// Why the loop ends.
enum End {
    /// Work that has been started is still answered. If the session ends in the middle of a run,
    /// the writes still in the batch are neither made nor answered, like the frames after them.
    Finished,
    /// The client has gone, so work not yet begun is dropped.
    Lost,
}

impl From<io::Error> for End {
    fn from(_: io::Error) -> Self {
        Self::Lost
    }
}

/// The reads answered on the spot since the last report.
struct Reads<'a> {
    timer: Timer,
    run: CommandCounts,
    first_key: KeyRef<'a>,
    fresh: Reading,
}

pub struct Connection {
    stream: Stream,
    session: Session,
    input: Input,
    output: Output,
    batch: Batch,
    jobs: Jobs,
    map_watch: Option<MapWatch>,
}

impl Connection {
    pub fn new(node: Arc<Node>, connection: net::Connection) -> Self {
        Self {
            map_watch: (node.cluster.as_ref()).map(|cluster| MapWatch::new(cluster.watch_layout())),
            stream: connection.stream,
            session: Session::new(node, connection.link),
            input: Input::new(),
            output: Output::default(),
            batch: Batch::default(),
            jobs: Jobs::default(),
        }
    }

    pub async fn run(mut self) {
        if matches!(self.serve().await, Err(End::Finished)) && self.finish_jobs().await.is_ok() {
            // Nothing is left to do if the client has gone meanwhile.
            let _ = self.stream.shutdown().await;
        }
    }

    async fn serve(&mut self) -> Result<std::convert::Infallible, End> {
        loop {
            match self.input.take() {
                Received::Frames(frames) => self.answer(&frames).await?,
                Received::Large(header) => Box::pin(self.receive_large(header)).await?,
                Received::Garbage => return Err(End::Finished),
                Received::Incomplete => {
                    self.send().await?;
                    self.session.enter(if self.input.is_empty() {
                        Phase::Parked
                    } else {
                        Phase::Body
                    });
                    let woken = poll_fn(|cx| self.poll_wait(cx)).await;
                    self.session.enter(Phase::Working);
                    woken?;
                }
            }
        }
    }

    /// Waits for more input, a finished job or a new map.
    fn poll_wait(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), End>> {
        if self.session.has_ended() || (self.input.is_empty() && self.session.link.is_draining()) {
            return Poll::Ready(Err(End::Finished));
        }
        if !self.jobs.is_empty() && self.jobs.poll_collect(&mut self.output, cx)?.is_ready() {
            return Poll::Ready(Ok(()));
        }
        if let Some(watch) = &mut self.map_watch
            && watch.poll_push(&self.session, &mut self.output, cx)
        {
            return Poll::Ready(Ok(()));
        }
        let read = if self.session.link.should_free_buffers() {
            self.output = Output::default();
            self.input.poll_fill_unbuffered(&mut self.stream, cx)
        } else {
            self.input.poll_fill(&mut self.stream, cx)
        };
        read.map(|read| match read? {
            0 if self.session.link.is_draining() => Err(End::Finished),
            0 => Err(End::Lost),
            _ => Ok(()),
        })
    }

    async fn answer(&mut self, owner: &Bytes) -> Result<(), End> {
        let mut reads = None;
        let mut frames = Frames(owner);
        let mut count = 0;
        while let Some((header, body)) = frames.next() {
            if self.session.has_ended() {
                return Err(End::Finished);
            }
            if count % PREFETCH_FRAMES == 0 {
                self.prefetch(&frames);
            }
            count += 1;
            let to = ReplyTo::new(&header, self.session.features);
            let started = match (Parts::split(&header, body), to.opcode) {
                (Some(parts), Opcode::Control(control)) => {
                    self.report(&mut reads);
                    Box::pin(self.control(control, to, parts)).await?;
                    Ok(None)
                }
                (Some(parts), Opcode::Scan(step)) => {
                    self.report(&mut reads);
                    self.commit().await?;
                    scan::start(&self.session, step, to, parts, &mut self.output)
                }
                (Some(parts), opcode) => match key::parse(to.features, parts.key) {
                    Ok(key) => {
                        if self.must_wait_for_writes(opcode, key) {
                            self.report(&mut reads);
                            self.wait_for_writes(key).await?;
                        }
                        let mut request = Request {
                            opcode,
                            header,
                            parts,
                            key,
                            owner,
                            inflated: None,
                        };
                        let mut inflated = Ok(());
                        if compression::is_encoded(&header) {
                            self.report(&mut reads);
                            inflated = Box::pin(self.inflate(&mut request)).await?;
                        }
                        inflated.and_then(|()| self.start(to, &request, &mut reads))
                    }
                    Err(failure) => Err(failure),
                },
                (None, _) => Err(Failure::invalid(
                    "the key and extras are longer than the body",
                )),
            };
            match started {
                Ok(None) => {}
                Ok(Some(job)) => {
                    self.report(&mut reads);
                    if job.writes.is_empty() && !to.features.has(Feature::OutOfOrder) {
                        // The replies so far need not wait for the disk with this read.
                        self.send().await?;
                    }
                    self.launch(job).await?;
                }
                Err(failure) => {
                    self.commit().await?;
                    map::fail(&self.session, to, &failure, &mut self.output);
                }
            }
            if self.output.is_full() {
                self.report(&mut reads);
                self.send().await?;
            }
            if to.opcode == Opcode::LookupPaths {
                // Skimming a run of documents is work enough to take turns over.
                tokio::task::coop::consume_budget().await;
            }
        }
        self.report(&mut reads);
        if !self.batch.is_empty() {
            self.commit().await?;
        }
        Ok(())
    }

    /// Answers a document command, adds it to the batch, or returns the job that will answer it.
    #[inline]
    fn start<'a>(
        &mut self,
        to: ReplyTo,
        request: &Request<'a>,
        reads: &mut Option<Reads<'a>>,
    ) -> Result<Option<Job>, Failure> {
        let selection = (self.session).authorize_in(request.key.collection, to.opcode.rights())?;
        let command = request.decode()?;
        let check_place = |reading| map::check_place(selection.bucket(), to, request.key, reading);
        if !matches!(command, Command::Read(_)) {
            check_place(Reading::Fresh)?;
        }
        Ok(match command {
            Command::Read(read) => {
                let reads = reads.get_or_insert_with(|| {
                    self.output.last_failure = Status::Success;
                    Reads {
                        timer: Timer::start(),
                        run: CommandCounts::default(),
                        first_key: request.key,
                        fresh: selection.bucket().fresh_reading(),
                    }
                });
                let reading = read.reading(to.opcode, reads.fresh);
                let job = read.start(
                    selection,
                    to,
                    request.owner,
                    request.key,
                    reading,
                    &mut self.output,
                );
                // Only this node's own copy can answer at once, so a resident read needs no check.
                match job {
                    Some(_) => check_place(reading.for_any_node())?,
                    None => reads.run.add(Operation::Get),
                }
                job
            }
            Command::Write(write) => {
                self.batch.push(to, write);
                None
            }
            Command::TouchOrLock(write) => {
                Some(read::touch_or_lock(Arc::clone(selection), to, write))
            }
            Command::Edit(edit) => Some(edit.into_job(Arc::clone(selection), to)),
        })
    }

    /// Gives a request its value as it was before it was compressed, or says why it cannot.
    async fn inflate(&mut self, request: &mut Request<'_>) -> io::Result<Result<(), Failure>> {
        let (opcode, value) = (request.opcode, request.parts.value);
        let selection = (self.session).authorize_in(request.key.collection, opcode.rights());
        let admitted = selection.cloned().and_then(|selection| {
            let features = self.session.features;
            let bytes = compression::inflated_bytes(&request.header, opcode, features, value)?;
            Ok((selection, bytes))
        });
        let (selection, bytes) = match admitted {
            Ok(admitted) => admitted,
            Err(failure) => return Ok(Err(failure)),
        };
        if self.batch.is_full() {
            self.commit().await?;
        }
        let Some(lease) = self.lease(bytes).await? else {
            return Ok(Err(BudgetFull.into()));
        };
        let value = request.owner.slice_ref(value);
        let inflated = compression::inflate(&selection, value, bytes, lease).await;
        Ok(inflated.map(|value| request.inflated = Some(value)))
    }

    /// Overlaps the cache misses of the reads that come next.
    fn prefetch(&self, ahead: &Frames<'_>) {
        if let (Some(selection), false) = (self.session.selection(), ahead.0.is_empty()) {
            let reads = ahead
                .clone()
                .take(PREFETCH_FRAMES)
                .take_while(|(header, _)| Opcode::parse(header.opcode).0.rights() == Rights::READ);
            selection
                .bucket()
                .prefetch(reads.filter_map(|(header, body)| {
                    key::parse(self.session.features, Parts::split(&header, body)?.key).ok()
                }));
        }
    }

    fn report(&self, reads: &mut Option<Reads<'_>>) {
        if let (Some(reads), Some(selection)) = (reads.as_mut(), self.session.selection()) {
            selection.record(
                reads.timer,
                &mut reads.run,
                reads.first_key,
                self.output.last_failure,
            );
        }
        *reads = None;
    }

    async fn control(
        &mut self,
        control: Control,
        to: ReplyTo,
        parts: Parts<'_>,
    ) -> Result<(), End> {
        self.commit().await?;
        if !control.overtakes() && !self.jobs.is_empty() {
            self.finish_jobs().await?;
        }
        if matches!(
            control,
            Control::Stats | Control::Flush | Control::Observe | Control::ObserveSeqno
        ) {
            self.session.select_default().await;
        }
        if let Err(failure) =
            control::answer(&mut self.session, control, to, parts, &mut self.output).await
        {
            map::fail(&self.session, to, &failure, &mut self.output);
        }
        if control == Control::Quit {
            Err(End::Finished)
        } else {
            Ok(())
        }
    }

    /// Takes memory for a large frame only if it is a write that the user may make. Any other is
    /// refused and skipped, which keeps the connection usable.
    async fn receive_large(&mut self, header: Header) -> Result<(), End> {
        let to = ReplyTo::new(&header, self.session.features);
        let bytes = header.frame_bytes();
        self.session.select_default().await;
        let refusal = match (self.session).authorize_over(Extent::Anywhere, to.opcode.rights()) {
            Err(failure) => Some(failure),
            Ok(_) if bytes > MAX_FRAME_BYTES => Some(Failure::new(
                Status::TooLarge,
                format!("a document has at most {MAX_DOCUMENT_BYTES} bytes"),
            )),
            Ok(_) if to.opcode.rights() == Rights::READ => {
                Some(Failure::invalid("the request is too long for its command"))
            }
            Ok(_) => None,
        };
        if let Some(failure) = refusal {
            return self.refuse_large(to, &header, &failure).await;
        }
        self.send().await?;
        let Some(lease) = self.lease(bytes).await? else {
            return self.refuse_large(to, &header, &BudgetFull.into()).await;
        };
        self.session.enter(Phase::Body);
        let frame = lease.attach(self.input.read_large(&mut self.stream, &header).await?);
        self.session.enter(Phase::Working);
        self.answer(&frame).await
    }

    /// `None` if there was no room by the deadline.
    async fn lease(&mut self, bytes: usize) -> io::Result<Option<Lease>> {
        if let Some(lease) = self.session.link.try_reserve(Requester::Connection, bytes) {
            return Ok(Some(lease));
        }
        // This connection's jobs may hold the very memory that it is about to wait for.
        self.finish_jobs().await?;
        let (link, deadline) = (&self.session.link, self.session.node.config.deadline);
        Ok((link.reserve(Requester::Connection, bytes, deadline).await).ok())
    }

    async fn refuse_large(
        &mut self,
        to: ReplyTo,
        header: &Header,
        failure: &Failure,
    ) -> Result<(), End> {
        self.output.fail(to, failure);
        self.send().await?;
        self.session.enter(Phase::Body);
        self.input.skip(&mut self.stream, header).await?;
        self.session.enter(Phase::Working);
        Ok(())
    }

    #[inline]
    fn must_wait_for_writes(&self, opcode: Opcode, key: KeyRef<'_>) -> bool {
        let ends_batch = !self.batch.is_empty() && !opcode.is_batched();
        ends_batch || self.jobs.is_writing(key) || self.session.selection().is_none()
    }

    /// Gets ready for a command on `key`: it needs a bucket, and earlier writes go first.
    async fn wait_for_writes(&mut self, key: KeyRef<'_>) -> io::Result<()> {
        self.session.select_default().await;
        self.commit().await?;
        while self.jobs.is_writing(key) {
            self.collect().await?;
        }
        Ok(())
    }

    async fn commit(&mut self) -> io::Result<()> {
        match self
            .session
            .selection()
            .and_then(|selection| self.batch.take(selection))
        {
            Some(job) => self.launch(job).await,
            None => Ok(()),
        }
    }

    async fn launch(&mut self, job: Job) -> io::Result<()> {
        if self.session.features.has(Feature::OutOfOrder) {
            while self.jobs.is_full() {
                self.collect().await?;
            }
            self.jobs.spawn(job);
        } else {
            self.output.append(job.replies.await);
        }
        if self.output.is_full() {
            self.send().await
        } else {
            Ok(())
        }
    }

    /// Waits for a job. What is ready goes out first, so that it does not wait too.
    async fn collect(&mut self) -> io::Result<()> {
        self.send().await?;
        poll_fn(|cx| self.jobs.poll_collect(&mut self.output, cx)).await?;
        if self.output.is_full() {
            self.send().await
        } else {
            Ok(())
        }
    }

    /// Answers everything that has been started.
    async fn finish_jobs(&mut self) -> io::Result<()> {
        while !self.jobs.is_empty() {
            self.collect().await?;
        }
        self.send().await
    }

    async fn send(&mut self) -> io::Result<()> {
        if self.output.is_empty() {
            Ok(())
        } else {
            self.output.send(&mut self.stream).await
        }
    }
}
