//! From a request to its first results: compiling or finding the statement, the result cache, and
//! the choice of a thread.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Buf;
use serde_json::json;
use taproom_sqlpp::{Command, ErrorKind, Parameters, Result, Value};
use taproom_store::{CollectionId, Durability};
use taproom_views::ResultSlot;

use super::data::find;
use super::names::Names;
use super::prepared::{Compiled, Label, name_for};
use super::results::{BRIEF_TEXT_BYTES, Piece, Results, run_briefly, timed_out};
use super::run::{Job, PIECE_BYTES};
use crate::access::User;
use crate::node::{HostedBucket, Node};

#[derive(Default)]
pub struct Request {
    /// The statement. It is ignored if `prepared` names one.
    pub text: Option<String>,
    pub prepared: Option<String>,
    pub context: String,
    pub parameters: Parameters,
    /// Whether PREPARE also runs its statement.
    pub auto_executes: bool,
    pub options: Options,
}

#[derive(Default)]
pub struct Options {
    pub is_read_only: bool,
    pub preserves_expiry: bool,
    pub durability: Durability,
    /// How old a cached result may be.
    pub cache_ttl: Duration,
}

impl Options {
    fn check_change(&self, changes_anything: bool) -> Result<()> {
        if self.is_read_only && changes_anything {
            return Err(ErrorKind::ReadOnly.because(
                "The server or request is read-only and cannot accept this write statement.",
            ));
        }
        Ok(())
    }
}

pub struct Caller {
    pub node: Arc<Node>,
    pub user: Arc<User>,
    pub client: SocketAddr,
    pub deadline: Instant,
}

#[derive(Default)]
pub struct Answer {
    /// The name under which the statement has just been prepared.
    pub prepared: Option<String>,
    pub signature: Value,
    pub first: Piece,
    /// Present unless the first piece is the last.
    pub rest: Option<Results>,
    /// If a `cache_ttl` applied: whether the cache had the result, and its age.
    pub cache: Option<(bool, Duration)>,
    /// The bucket of the statement's first keyspace.
    pub hosted: Option<Arc<HostedBucket>>,
}

impl Caller {
    pub async fn answer(self, mut request: Request) -> Result<Answer> {
        let (service, context) = (&self.node.sql, std::mem::take(&mut request.context));
        let names = Names {
            node: &self.node,
            deadline: self.deadline,
        };
        let label = |name| Label {
            user: self.user.name().to_owned(),
            context: context.clone(),
            name,
            node: None,
        };
        let (command, text) = match (request.prepared.take(), request.text.take()) {
            (Some(name), _) => (
                Command::Execute {
                    name,
                    parameters: None,
                },
                String::new(),
            ),
            (None, Some(text)) => service.compile(text, &context, self.deadline).await?,
            (None, None) => {
                return Err(ErrorKind::BadRequest.because("No statement or prepared value"));
            }
        };
        let (compiled, prepared) = match command {
            Command::Run(statement) => (
                Arc::new(Compiled {
                    text,
                    context: context.clone(),
                    statement,
                }),
                None,
            ),
            Command::Execute { name, parameters } => {
                if parameters.is_some() && !request.parameters.is_empty() {
                    return Err(ErrorKind::BadRequest
                        .because("give parameters with USING or with the request, not both"));
                }
                request.parameters = parameters.unwrap_or(request.parameters);
                (names.find(label(name)).await?, None)
            }
            Command::Prepare {
                name,
                is_forced,
                text,
                statement,
            } => {
                // A web page can make a browser send a GET, which must not change what a name runs.
                request
                    .options
                    .check_change(is_forced || !statement.is_read_only())?;
                let is_chosen = name.is_some();
                let name = names.own(label(name.unwrap_or_else(|| name_for(&text))));
                let compiled = Arc::new(Compiled {
                    text,
                    context: context.clone(),
                    statement,
                });
                self.keyspaces_of(&compiled)?;
                if is_chosen {
                    Box::pin(names.keep(&name, &compiled, is_forced)).await?;
                } else {
                    service.prepared.insert(&name, &compiled, is_forced)?;
                }
                if !request.auto_executes {
                    let row = json!({"name": name.name, "text": compiled.text, "encoded_plan": ""});
                    let first = Piece::whole(row.to_string().into(), 1);
                    return Ok(Answer {
                        signature: "json".into(),
                        first,
                        ..Answer::default()
                    });
                }
                (compiled, Some(name.name))
            }
        };
        let signature = compiled.statement.signature();
        Ok(Answer {
            prepared,
            signature,
            ..self.execute(compiled, request).await?
        })
    }

    /// Fails unless the user may run the statement. Gives each keyspace's bucket and collection.
    fn keyspaces_of(&self, compiled: &Compiled) -> Result<Vec<(Arc<HostedBucket>, CollectionId)>> {
        let keyspaces = compiled.statement.keyspaces().iter();
        keyspaces
            .map(|(name, privileges)| find(&self.node, &self.user, name, privileges))
            .collect()
    }

    async fn execute(self, compiled: Arc<Compiled>, request: Request) -> Result<Answer> {
        let (options, statement) = (request.options, &compiled.statement);
        options.check_change(!statement.is_read_only())?;
        let keyspaces = self.keyspaces_of(&compiled)?;
        let is_cached = !options.cache_ttl.is_zero() && statement.only_reads_documents();
        let slot = is_cached
            .then(|| result_slot(&compiled, &request.parameters, &keyspaces))
            .flatten();
        let hosted = keyspaces.into_iter().next().map(|(hosted, _)| hosted);
        let job = Job {
            node: self.node,
            user: self.user,
            client: self.client,
            compiled,
            parameters: request.parameters,
            preserves_expiry: options.preserves_expiry,
            durability: options.durability,
            deadline: self.deadline,
            first_bytes: if slot.is_some() {
                ResultSlot::MAX_BYTES
            } else {
                PIECE_BYTES
            },
        };
        let answer = match slot {
            Some(slot) => {
                Box::pin(cached(job, hosted.as_deref(), &slot, options.cache_ttl)).await?
            }
            None => start(job, hosted.as_deref()).await,
        };
        Ok(Answer { hosted, ..answer })
    }
}

async fn start(job: Job, hosted: Option<&HostedBucket>) -> Answer {
    let Compiled {
        text, statement, ..
    } = &*job.compiled;
    if text.len() <= BRIEF_TEXT_BYTES
        && statement.is_read_only()
        && let Some(first) = run_briefly(|waiter, hand_over| job.run(waiter, hand_over))
    {
        return Answer {
            first,
            ..Answer::default()
        };
    }
    let node = Arc::clone(&job.node);
    let lane = hosted.map_or(&node.sql.lane, |hosted| &hosted.statements);
    let (memory, deadline) = (Arc::clone(&node.sql.memory), job.deadline);
    let mut results = Results::start(lane, memory, deadline, move |waiter, hand_over| {
        job.run(waiter, hand_over)
    });
    let first = results.next().await;
    Answer {
        rest: first.ending.is_none().then_some(results),
        first,
        ..Answer::default()
    }
}

/// A result is kept by the bucket of its first keyspace.
fn result_slot(
    compiled: &Compiled,
    parameters: &Parameters,
    keyspaces: &[(Arc<HostedBucket>, CollectionId)],
) -> Option<ResultSlot> {
    let mut key = Vec::new();
    let mut add = |part: &[u8]| key.extend((part.len() as u32).to_le_bytes().iter().chain(part));
    add(compiled.text.as_bytes());
    add(compiled.context.as_bytes());
    add(&parameters.fingerprint()?);
    for (hosted, collection) in keyspaces {
        add(hosted.bucket.uuid().as_bytes());
        add(&collection.0.to_le_bytes());
        add(&hosted.views.flush_mark());
    }
    keyspaces.first()?.0.views.result_slot(&key)
}

/// The cache holds the number of results as a little-endian `u64`, and then their JSON.
async fn cached(
    job: Job,
    hosted: Option<&HostedBucket>,
    slot: &ResultSlot,
    ttl: Duration,
) -> Result<Answer> {
    let hit = || {
        let (mut rows, age) = slot.get(ttl)?;
        let results = rows.get_u64_le();
        Some(Answer {
            first: Piece::whole(rows, results),
            cache: Some((true, age)),
            ..Answer::default()
        })
    };
    if let Some(answer) = hit() {
        return Ok(answer);
    }
    let _computing = tokio::time::timeout_at(job.deadline.into(), slot.lock())
        .await
        .map_err(|_| timed_out())?;
    if let Some(answer) = hit() {
        return Ok(answer);
    }
    let as_of = Instant::now();
    let answer = start(job, hosted).await;
    let ending = answer
        .first
        .ending
        .as_ref()
        .filter(|it| it.failure.is_none());
    let body = ending.map(|it| [&it.results.to_le_bytes(), &answer.first.rows[..]].concat());
    slot.fill(body.as_deref(), as_of);
    Ok(Answer {
        cache: Some((false, Duration::ZERO)),
        ..answer
    })
}
