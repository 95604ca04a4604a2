//! `taproom doctor`: prints what the server finds wrong with its buckets, and its advice.

use std::io::{self, Write};

use anyhow::{Result, bail};
use clap::builder::BoolishValueParser;
use console::style;
use serde::{Deserialize, Serialize};
use taproom_client::Client;

use super::reports::{bucket_names, fetch};
use super::terminal::{json_line, printable, say};

const LINE_CHARS_MAX: usize = 100;
const INDENT: &str = "           ";

#[derive(clap::Args)]
pub struct Args {
    /// The bucket to examine [default: all]
    bucket: Option<String>,
    /// Print the findings as JSON lines
    #[arg(long, env = "TAPROOM_JSON", value_parser = BoolishValueParser::new())]
    json: bool,
    /// Fail if there is a problem; hints do not count
    #[arg(long, env = "TAPROOM_CHECK", value_parser = BoolishValueParser::new())]
    check: bool,
}

#[derive(Deserialize)]
struct Report {
    findings: Vec<Finding>,
}

#[derive(Serialize, Deserialize)]
struct Finding {
    #[serde(skip_deserializing)]
    bucket: String,
    severity: String,
    kind: String,
    summary: String,
    advice: String,
}

impl Finding {
    fn is_problem(&self) -> bool {
        self.severity == "problem"
    }
}

pub async fn run(args: Args, client: &Client) -> Result<()> {
    let buckets = bucket_names(client, args.bucket.as_deref()).await?;
    if buckets.is_empty() {
        say("There are no buckets to examine.");
    }
    let (mut problems, mut printed) = (0, Ok(()));
    for bucket in buckets {
        let Report { findings } = fetch(client, &bucket, "_doctor").await?;
        problems += findings
            .iter()
            .filter(|finding| finding.is_problem())
            .count();
        let out = &mut io::stdout().lock();
        printed = printed.and_then(|()| {
            if args.json {
                write_json_lines(out, &bucket, findings)
            } else {
                write_report(out, &bucket, &findings)
            }
        });
    }
    // Checked before `printed`, since a closed pipe would count as success.
    if args.check && problems > 0 {
        bail!("problems were found: {problems}");
    }
    Ok(printed?)
}

fn write_json_lines(out: &mut impl Write, bucket: &str, findings: Vec<Finding>) -> io::Result<()> {
    for mut finding in findings {
        bucket.clone_into(&mut finding.bucket);
        writeln!(out, "{}", json_line(&serde_json::to_string(&finding)?))?;
    }
    Ok(())
}

fn write_report(out: &mut impl Write, bucket: &str, findings: &[Finding]) -> io::Result<()> {
    let name = style(printable(bucket)).bold();
    if findings.is_empty() {
        return writeln!(out, "{name}: {}", style("nothing to report").green());
    }
    writeln!(out, "{name}")?;
    // Findings in a row that share their advice give it once.
    for alike in findings.chunk_by(|a, b| a.advice == b.advice) {
        for finding in alike {
            let label = style(printable(&finding.severity));
            let label = if finding.is_problem() {
                label.red()
            } else {
                label.yellow()
            };
            writeln!(out, "  {label:<8} {}", printable(&finding.summary))?;
        }
        for line in wrapped(&printable(&alike[0].advice)) {
            writeln!(out, "{INDENT}{}", style(line).dim())?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn wrapped(text: &str) -> Vec<String> {
    let columns = console::Term::stdout().size().1;
    let width = LINE_CHARS_MAX
        .min(columns.into())
        .saturating_sub(INDENT.len());
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < width => line.extend([" ", word]),
            _ => lines.push(word.into()),
        }
    }
    lines
}
