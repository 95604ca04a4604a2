//! JSON Pointer (RFC 6901), and the edits of JSON text that are made at one.

use std::fmt;
use std::ops::Range;

use taproom_store::{Error, MAX_DOCUMENT_BYTES, json};

use super::{Work, failed, member_start};
use crate::http::ApiError;

const MAX_POINTER_BYTES: usize = 4096;

#[derive(PartialEq, Eq)]
pub struct Pointer {
    written: String,
    tokens: Vec<String>,
}

impl Pointer {
    pub(super) fn parse(written: &str) -> Result<Self, String> {
        if written.len() > MAX_POINTER_BYTES || written.matches('/').count() > json::MAX_DEPTH {
            return Err(format!(
                "is over {MAX_POINTER_BYTES} bytes or {} levels",
                json::MAX_DEPTH
            ));
        }
        if !written.is_empty() && !written.starts_with('/') {
            return Err("must start with /, as in /comments/-".to_owned());
        }
        if !written
            .split('~')
            .skip(1)
            .all(|rest| rest.starts_with(['0', '1']))
        {
            return Err("may have ~ only in ~0, for a tilde, and ~1, for a slash".to_owned());
        }
        let tokens = written.split('/').skip(1);
        Ok(Self {
            written: written.to_owned(),
            tokens: tokens
                .map(|token| token.replace("~1", "/").replace("~0", "~"))
                .collect(),
        })
    }

    pub(super) fn is_inside(&self, outer: &Self) -> bool {
        self != outer && self.tokens.starts_with(&outer.tokens)
    }

    fn missing(&self) -> ApiError {
        failed(format!("the document has nothing at {self}"))
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}", self.written)
    }
}

/// A document's text, valid JSON after every edit.
pub(super) struct Editor<'a> {
    pub(super) text: Vec<u8>,
    pub(super) work: &'a mut Work,
}

/// A member or an element, by its offsets in the text.
#[derive(Clone)]
struct Item {
    /// The start of its name, or of its value if it has none.
    start: usize,
    value: Range<usize>,
    /// The end of the item before it.
    previous_end: Option<usize>,
}

/// What a search of one container found.
struct Search {
    found: Option<Item>,
    items: usize,
    last_end: Option<usize>,
}

impl Editor<'_> {
    pub(super) fn get(&mut self, pointer: &Pointer) -> Result<Range<usize>, ApiError> {
        self.locate(&pointer.tokens)?
            .ok_or_else(|| pointer.missing())
    }

    pub(super) fn replace(&mut self, pointer: &Pointer, value: &[u8]) -> Result<(), ApiError> {
        let at = self.get(pointer)?;
        self.splice(at, &[value])
    }

    pub(super) fn add(&mut self, pointer: &Pointer, value: &[u8]) -> Result<(), ApiError> {
        let Some((token, parents)) = pointer.tokens.split_last() else {
            return self.replace(pointer, value);
        };
        let no_parent = || {
            failed(format!(
                "the document has no object or array to hold {pointer}"
            ))
        };
        let parent = self.locate(parents)?.ok_or_else(no_parent)?;
        let Search {
            found,
            items,
            last_end,
        } = self.search(&parent, token)?;
        let end = last_end.unwrap_or(parent.start + 1);
        let comma: &[u8] = if last_end.is_some() { b"," } else { b"" };
        match (self.text[parent.start], found) {
            (b'{', Some(member)) => self.splice(member.value, &[value]),
            (b'{', None) => {
                let mut name = Vec::new();
                json::write_string(&mut name, token);
                self.splice(end..end, &[comma, &name, b":", value])
            }
            (b'[', Some(element)) => self.splice(element.start..element.start, &[value, b","]),
            (b'[', None) if token == "-" || index(token) == Some(items) => {
                self.splice(end..end, &[comma, value])
            }
            (b'[', None) => Err(failed(format!(
                "{pointer} is no place in an array of {items}"
            ))),
            _ => Err(no_parent()),
        }
    }

    pub(super) fn remove(&mut self, pointer: &Pointer) -> Result<(), ApiError> {
        let whole = || failed("a patch cannot remove the whole document; DELETE it");
        let (token, parents) = pointer.tokens.split_last().ok_or_else(whole)?;
        let mut parent = self.locate(parents)?.ok_or_else(|| pointer.missing())?;
        let mut item = self
            .search(&parent, token)?
            .found
            .ok_or_else(|| pointer.missing())?;
        loop {
            let cut = self.with_its_comma(&item);
            parent.end -= cut.len();
            self.splice(cut, &[])?;
            // An earlier member of the same name would otherwise come to light.
            let is_object = self.text[parent.start] == b'{';
            match is_object.then(|| self.search(&parent, token)).transpose()? {
                Some(Search {
                    found: Some(repeat),
                    ..
                }) => item = repeat,
                _ => return Ok(()),
            }
        }
    }

    fn with_its_comma(&self, item: &Item) -> Range<usize> {
        if let Some(previous_end) = item.previous_end {
            return previous_end..item.value.end;
        }
        match self.text[item.value.end..]
            .trim_ascii_start()
            .strip_prefix(b",")
        {
            Some(rest) => item.start..self.text.len() - rest.trim_ascii_start().len(),
            None => item.start..item.value.end,
        }
    }

    fn locate(&mut self, tokens: &[String]) -> Result<Option<Range<usize>>, ApiError> {
        let mut at = json::span(&self.text, self.text.trim_ascii());
        self.work.spend(self.text.len() - at.len())?;
        for token in tokens {
            match self.search(&at, token)?.found {
                Some(item) => at = item.value,
                None => return Ok(None),
            }
        }
        Ok(Some(at))
    }

    /// Of members with one name, it finds the last, which is the one that readers see.
    fn search(&mut self, container: &Range<usize>, token: &str) -> Result<Search, ApiError> {
        self.work.spend(container.len())?;
        let (text, container) = (&self.text, &self.text[container.clone()]);
        let members = json::members(container).map(|(name, value)| (Some(name), value));
        let elements = json::elements(container).map(|value| (None, value));
        let wanted_index = index(token);
        let mut search = Search {
            found: None,
            items: 0,
            last_end: None,
        };
        for (name, value) in members.chain(elements) {
            let value = json::span(text, value);
            let previous_end = search.last_end.replace(value.end);
            if name.map_or(wanted_index == Some(search.items), |name| {
                json::unescape(name) == token
            }) {
                let start = name.map_or(value.start, |name| member_start(text, name));
                search.found = Some(Item {
                    start,
                    value,
                    previous_end,
                });
            }
            search.items += 1;
        }
        Ok(search)
    }

    fn splice(&mut self, at: Range<usize>, parts: &[&[u8]]) -> Result<(), ApiError> {
        let new = parts.concat();
        let size_bytes = self.text.len() - at.len() + new.len();
        if size_bytes > MAX_DOCUMENT_BYTES {
            return Err(Error::TooLarge { size_bytes }.into());
        }
        self.work.spend(size_bytes - at.start)?;
        self.text.splice(at, new);
        Ok(())
    }
}

/// An array index has no sign and no leading zero.
fn index(token: &str) -> Option<usize> {
    token
        .parse()
        .ok()
        .filter(|index: &usize| index.to_string() == token)
}
