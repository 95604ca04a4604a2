//! One non-blocking connection and the request in flight on it.

use std::io::{ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use mio::net::TcpStream;

use super::{Clock, Workload};

pub struct Connection {
    stream: TcpStream,
    numbers: Vec<u32>,
    due: Option<Instant>,
    request: Vec<u8>,
    sent_bytes: usize,
    reply: Vec<u8>,
    received_bytes: usize,
}

impl Connection {
    pub fn new(stream: TcpStream) -> Self {
        Self {
            stream,
            numbers: Vec::new(),
            due: None,
            request: Vec::new(),
            sent_bytes: 0,
            reply: vec![0; 4096],
            received_bytes: 0,
        }
    }

    /// Makes the next request, unless the numbers have run out.
    pub fn prepare(
        &mut self,
        workload: &mut dyn Workload,
        numbers: impl Iterator<Item = u32>,
        due: Instant,
    ) -> bool {
        self.numbers.clear();
        self.numbers.extend(numbers.take(workload.batch()));
        if self.numbers.is_empty() {
            return false;
        }
        self.request.clear();
        workload.write_request(&self.numbers, &mut self.request);
        self.due = Some(due);
        self.sent_bytes = 0;
        self.received_bytes = 0;
        true
    }

    /// Writes up to `limit_bytes` of what is left of the request.
    pub fn send(&mut self, limit_bytes: usize) -> Result<()> {
        let left = &self.request[self.sent_bytes..];
        if !left.is_empty() {
            match self.stream.write(&left[..left.len().min(limit_bytes)]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => self.sent_bytes += result?,
            }
        }
        Ok(())
    }

    /// Reads what has arrived. Once the reply is whole, gives its documents and its latency.
    pub fn receive(
        &mut self,
        workload: &dyn Workload,
        clock: &mut Clock,
    ) -> Result<Option<(usize, Duration)>> {
        loop {
            match self.stream.read(&mut self.reply[self.received_bytes..]) {
                Ok(0) => bail!("the server closed the connection"),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                result => self.received_bytes += result?,
            }
            // A short read has emptied the socket, which saves asking again.
            if self.received_bytes < self.reply.len() {
                break;
            }
            self.reply.resize(self.reply.len() * 2, 0);
            if let Some(answered) = self.check(workload, clock)? {
                return Ok(Some(answered));
            }
        }
        self.check(workload, clock)
    }

    fn check(
        &mut self,
        workload: &dyn Workload,
        clock: &mut Clock,
    ) -> Result<Option<(usize, Duration)>> {
        let latency = clock.now() - self.due.context("the server spoke unasked")?;
        if !workload.check_reply(&self.numbers, &self.reply[..self.received_bytes])? {
            return Ok(None);
        }
        self.due = None;
        Ok(Some((self.numbers.len(), latency)))
    }
}
