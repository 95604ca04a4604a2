//! `--password` and `--password-file`, for the server and its clients alike.
//!
//! Either flag wins over the other's environment variable. clap's `conflicts_with` cannot tell a
//! flag from a variable, so these arguments are not derived.

use std::cmp::Ordering;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use clap::error::ErrorKind;
use clap::{Arg, ArgMatches, Command, value_parser};

const TEXT: &str = "password";
const FILE: &str = "password-file";

/// Where the password comes from.
pub enum PasswordSource {
    Absent,
    Text(String),
    File(PathBuf),
}

impl PasswordSource {
    pub fn read(&self) -> Result<Option<String>> {
        match self {
            Self::Absent => Ok(None),
            Self::Text(text) => Ok(Some(text.clone())),
            Self::File(path) => first_line(path).map(Some),
        }
    }
}

impl clap::Args for PasswordSource {
    fn augment_args(command: Command) -> Command {
        let text = Arg::new(TEXT)
            .long(TEXT)
            .env("TAPROOM_PASSWORD")
            .value_name("TEXT")
            .hide_env_values(true)
            .allow_hyphen_values(true)
            .help("The user's password; prefer the variable, which other users cannot see");
        let file = Arg::new(FILE)
            .long(FILE)
            .env("TAPROOM_PASSWORD_FILE")
            .value_name("FILE")
            .value_parser(value_parser!(PathBuf))
            .help("Read the password from the first line of this file");
        command.args([text.global(true), file.global(true)])
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for PasswordSource {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let text = matches.get_one(TEXT).cloned().map(Self::Text);
        let file = matches.get_one(FILE).cloned().map(Self::File);
        // Sources are ordered: none, a variable, a flag.
        let chosen = match matches.value_source(TEXT).cmp(&matches.value_source(FILE)) {
            Ordering::Equal if text.is_some() => {
                return Err(clap::Error::raw(
                    ErrorKind::ArgumentConflict,
                    "give only one of --password and --password-file, \
                     or of TAPROOM_PASSWORD and TAPROOM_PASSWORD_FILE",
                ));
            }
            Ordering::Less => file,
            _ => text,
        };
        Ok(chosen.unwrap_or(Self::Absent))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

/// The first line of a file, without any byte order mark.
fn first_line(path: &Path) -> Result<String> {
    let name = path.display();
    let bytes = fs::read(path).with_context(|| format!("cannot read {name}"))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "{name} is not UTF-8 text");
    let line = text.split(['\r', '\n']).next().unwrap_or_default();
    ensure!(!line.is_empty(), "the first line of {name} is empty");
    Ok(line.to_owned())
}
