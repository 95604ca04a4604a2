//! The JSON of a reply: which rows and groups it takes, where its page ends, and their text.

use std::collections::VecDeque;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use taproom_store::{Document, json};

use super::page::{PageCursor, Place};
use super::params::{Query, Shape};
use super::ranking::Ranking;
use super::reduce::{self, CALL_GROUPS};
use crate::Result;
use crate::context::Reduced;
use crate::definition::Builtin;
use crate::row::StoredRow;
use crate::tree::RowSummary;

pub struct Reply {
    page_bytes: u64,
    /// What `rows_sent` is once the page is full.
    page_end: u64,
    /// How many rows or groups have yet to be passed over.
    pub skip: u64,
    limit: u64,
    /// The rows of earlier pages and of this one.
    rows_sent: u64,
    page_has_rows: bool,
    /// Takes every group, until there are no more.
    ranking: Option<Ranking>,
    /// Groups that have been reduced ahead. In a ranking, a place does not matter.
    reduced: VecDeque<(Vec<u8>, Arc<[u8]>, Place)>,
    /// What has been written and not yet taken.
    pub out: Vec<u8>,
    pub taken_bytes: u64,
    pub is_done: bool,
}

/// What a reply starts with.
pub fn head(shape: Shape, total_rows: u64) -> Vec<u8> {
    let mut out = Vec::with_capacity(2048);
    out.push(b'{');
    if shape == Shape::Rows {
        out.extend_from_slice(br#""total_rows":"#);
        out.extend_from_slice(itoa::Buffer::new().format(total_rows).as_bytes());
        out.push(b',');
    }
    out.extend_from_slice(br#""rows":["#);
    out
}

/// Appends a row, less its closing brace. Gives its id if `wants_id`.
#[inline]
pub fn write_row(row: &StoredRow, wants_id: bool, out: &mut Vec<u8>) -> Option<String> {
    out.extend_from_slice(br#"{"id":"#);
    let wanted = row.with_id(|id| {
        json::write_string(out, id);
        wants_id.then(|| id.to_owned())
    });
    out.extend_from_slice(br#","key":"#);
    out.extend_from_slice(row.emitted.key);
    out.extend_from_slice(br#","value":"#);
    out.extend_from_slice(row.emitted.value);
    wanted
}

impl Reply {
    pub fn new(query: &Query, total_rows: u64) -> Self {
        let rows_sent = query.rows_sent();
        let ranking = query.order.clone().map(|order| {
            let skip = query.skip.saturating_add(rows_sent);
            Ranking::new(order, skip, query.rows_wanted())
        });
        let is_skipping = query.cursor.is_none() && ranking.is_none();
        Self {
            page_bytes: query.page_bytes,
            page_end: rows_sent.saturating_add(query.page_rows.max(1)),
            skip: if is_skipping { query.skip } else { 0 },
            limit: query.limit,
            rows_sent,
            page_has_rows: false,
            ranking,
            reduced: VecDeque::new(),
            out: head(query.shape, total_rows),
            taken_bytes: 0,
            is_done: false,
        }
    }

    pub fn take(&mut self) -> Vec<u8> {
        self.taken_bytes += self.out.len() as u64;
        std::mem::take(&mut self.out)
    }

    /// Takes a step that needs no further row or group, if there is one.
    #[inline]
    pub fn step_alone(&mut self) -> bool {
        if self.rows_sent >= self.limit {
            self.finish(None);
        } else if let Some((key, value, place)) = self.reduced.pop_front() {
            self.write_group(&key, place, |out| out.extend_from_slice(&value));
        } else {
            return false;
        }
        true
    }

    /// Says that no row or group is left.
    pub fn end(&mut self) {
        let Some(ranking) = self.ranking.take() else {
            return self.finish(None);
        };
        let rows = ranking.into_rows();
        (self.reduced).extend(rows.map(|(key, value)| (key, value, Place::default())));
    }

    /// The most rows that the page can still take.
    pub fn room(&self) -> u64 {
        self.limit.min(self.page_end).saturating_sub(self.rows_sent)
    }

    /// How many groups are worth giving to a custom reduce at once.
    pub fn groups_wanted(&self) -> usize {
        if self.ranking.is_some() {
            return CALL_GROUPS;
        }
        // One group beyond the page shows whether another page follows.
        let wanted = (self.limit - self.rows_sent).min(self.room().saturating_add(1));
        wanted.min(CALL_GROUPS as u64) as usize
    }

    /// A page has at least one row, so that paging always gets on.
    #[inline]
    pub fn is_page_full(&self) -> bool {
        self.page_has_rows
            && (self.rows_sent >= self.page_end
                || self.taken_bytes + self.out.len() as u64 >= self.page_bytes)
    }

    /// Counts a row, and gives the text to append it to.
    #[inline]
    pub fn begin_row(&mut self) -> &mut Vec<u8> {
        (self.out).extend(std::mem::replace(&mut self.page_has_rows, true).then_some(b','));
        self.rows_sent += 1;
        &mut self.out
    }

    /// Takes a group whose rows `builtin` accepts.
    pub fn add_summary(
        &mut self,
        (key, place): (Vec<u8>, Place),
        summary: &RowSummary,
        builtin: Builtin,
    ) -> Result<()> {
        if let Some(ranking) = &mut self.ranking {
            return ranking.offer_builtin(key, summary, builtin);
        }
        self.write_group(&key, place, |out| builtin.write(summary, out));
        Ok(())
    }

    /// Takes a group that a custom function has reduced.
    pub fn add_reduced(&mut self, (key, place): (Vec<u8>, Place), value: Reduced) -> Result<()> {
        let value = value.map_err(|reason| reduce::failure(&reason))?;
        if let Some(ranking) = &mut self.ranking {
            return ranking.offer_custom(key, value);
        }
        self.reduced.push_back((key, value, place));
        Ok(())
    }

    fn write_group(&mut self, key: &[u8], place: Place, write_value: impl FnOnce(&mut Vec<u8>)) {
        if self.is_page_full() {
            return self.finish(Some(place));
        }
        let out = self.begin_row();
        out.extend_from_slice(br#"{"key":"#);
        out.extend_from_slice(key);
        out.extend_from_slice(br#","value":"#);
        write_value(out);
        out.push(b'}');
    }

    /// Ends the row that asked for a document, with it or with the reason it was withheld.
    pub fn attach(&mut self, document: Result<Option<Document>, &str>) {
        let out = &mut self.out;
        out.extend_from_slice(br#","doc":"#);
        match document {
            Ok(Some(document)) if document.meta.is_json => out.extend_from_slice(&document.body),
            Ok(Some(document)) => {
                out.push(b'"');
                out.extend_from_slice(STANDARD.encode(&document.body).as_bytes());
                out.extend_from_slice(br#"","doc_encoding":"base64""#);
            }
            Ok(None) => out.extend_from_slice(b"null"),
            Err(error) => {
                out.extend_from_slice(br#"null,"error":"#);
                json::write_string(out, error);
            }
        }
        out.push(b'}');
    }

    /// Ends the reply, with a cursor if a page follows at `next`.
    pub fn finish(&mut self, next: Option<Place>) {
        self.out.push(b']');
        if let Some(Place { span, edge }) = next {
            let cursor = PageCursor {
                span,
                rows_sent: self.rows_sent,
                edge,
            };
            self.out.extend_from_slice(br#","next":"#);
            json::write_string(&mut self.out, &cursor.encode());
        }
        self.out.extend_from_slice(b"}\n");
        self.is_done = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::definition::Reduce;

    #[test]
    fn a_custom_reduce_is_given_no_more_groups_than_the_page_needs() {
        let reduce = Reduce::Custom(String::new());
        for (params, wanted) in [
            ("group=true", CALL_GROUPS),
            ("group=true&limit=2", 2),
            ("group=true&page_rows=2", 3),
            ("group=true&page_rows=2&limit=2", 2),
            ("group=true&page_rows=2&order_by=value", CALL_GROUPS),
        ] {
            let query = Query::parse(params, None, Some(&reduce)).unwrap();
            assert_eq!(Reply::new(&query, 0).groups_wanted(), wanted, "{params}");
        }
    }
}
