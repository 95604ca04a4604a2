//! The account of a load: what was decided on the user's behalf, and each record's fate.

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::rc::Rc;

use indicatif::{HumanCount, ProgressBar};

use crate::cli::terminal::{counted, progress_bar, say};

/// Skips are harmless, so only so many are listed. Every rejection is.
const MAX_SKIPS_LISTED: u64 = 20;
/// Notes are remembered so as not to repeat them; past this many, they may repeat.
const MAX_NOTES_REMEMBERED: usize = 1000;
const MAX_QUOTED_CHARS: usize = 60;

/// Where a record came from.
#[derive(Clone)]
pub struct Place {
    pub file: Rc<str>,
    line: Option<u64>,
}

impl Place {
    pub fn file(name: &str) -> Self {
        Self {
            file: name.into(),
            line: None,
        }
    }

    pub fn at(&self, line: u64) -> Self {
        Self {
            file: Rc::clone(&self.file),
            line: Some(line),
        }
    }

    /// The place of byte `offset` of `text`, which starts here.
    pub fn within(&self, text: &[u8], offset: usize) -> Self {
        let breaks = memchr::memchr_iter(b'\n', &text[..offset.min(text.len())]).count();
        self.at(self.line.unwrap_or(1) + breaks as u64)
    }
}

impl Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(formatter, "{}, line {line}", self.file),
            None => self.file.fmt(formatter),
        }
    }
}

/// A piece of the input, in quotes and short enough for a message.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("\"{}...\"", &text[..end]),
        None => format!("\"{text}\""),
    }
}

pub struct Report {
    pub progress: ProgressBar,
    /// Documents stored, including those that replaced another.
    pub written: u64,
    pub overwritten: u64,
    pub deleted: u64,
    pub designs: u64,
    pub skipped: u64,
    pub rejected: u64,
    notes: HashSet<String>,
}

impl Report {
    pub fn new() -> Self {
        Self {
            progress: ProgressBar::hidden(),
            written: 0,
            overwritten: 0,
            deleted: 0,
            designs: 0,
            skipped: 0,
            rejected: 0,
            notes: HashSet::new(),
        }
    }

    pub fn start_progress(&mut self, total_bytes: Option<u64>) {
        self.progress.finish_and_clear();
        self.progress = progress_bar(total_bytes);
    }

    /// Tells the user something, once.
    pub fn note(&mut self, note: impl AsRef<str>) {
        let note = note.as_ref();
        if !self.notes.contains(note) {
            self.say(note);
            if self.notes.len() < MAX_NOTES_REMEMBERED {
                self.notes.insert(note.to_owned());
            }
        }
    }

    /// Accounts for something in the input that is not data.
    pub fn skip(&mut self, place: &Place, why: impl Display) {
        self.skipped += 1;
        if self.skipped <= MAX_SKIPS_LISTED {
            self.say(format_args!("Skipped {place}: {why}"));
        } else {
            self.note("Further skips are counted but not listed");
        }
    }

    /// Accounts for data that could not be loaded, which fails the command.
    pub fn reject(&mut self, place: &Place, why: impl Display) {
        self.rejected += 1;
        self.say(format_args!("Rejected {place}: {why}"));
    }

    /// Prints the summary. A dry run has no bucket, and cannot know what it would overwrite.
    pub fn summarise(&self, bucket: Option<&str>) {
        let counts = [
            (
                self.written,
                if bucket.is_some() {
                    "written"
                } else {
                    "to write"
                },
                true,
            ),
            (self.overwritten, "overwritten", bucket.is_some()),
            (self.deleted, "deleted", self.deleted > 0),
            (self.skipped, "skipped", true),
            (self.rejected, "rejected", true),
        ];
        let shown = counts.iter().filter(|(_, _, is_shown)| *is_shown);
        let mut parts: Vec<_> = shown
            .map(|(n, what, _)| format!("{} {what}", HumanCount(*n)))
            .collect();
        if self.designs > 0 {
            parts.push(counted(self.designs, "design document", "design documents"));
        }
        self.progress.finish_and_clear();
        say(format_args!(
            "{}: {}",
            bucket.unwrap_or("Dry run"),
            parts.join(", ")
        ));
    }

    fn say(&self, message: impl Display) {
        self.progress.suspend(|| say(message));
    }
}
