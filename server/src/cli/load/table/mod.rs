//! CSV and its relatives: each row becomes a JSON object.
//!
//! The file is read twice. The first pass decides each column's type from all its cells, so
//! that a postcode of `01234` in the last row keeps the whole column text, and finds anything
//! ambiguous before a document is written. The second pass writes.

mod column;
mod layout;
mod number;
mod rows;

use std::fs::File;
use std::io::{BufReader, Read, Seek as _};

use anyhow::{Result, bail};
use taproom_store::json;

use super::Loader;
use super::input::{self, Peeked};
use super::report::{Place, Report, quoted};
use column::{Convention, Survey, Type};
use layout::Layout;
use number::Decimal;
use rows::{Row, Rows};

#[derive(clap::Args)]
#[command(next_help_heading = "CSV and TSV")]
pub struct Options {
    /// The character between cells, or `tab` [default: told from the content]
    #[arg(long, alias = "field-separator", value_name = "CHARACTER", value_parser = separator)]
    separator: Option<u8>,
    /// Read quotation marks as ordinary text
    #[arg(long)]
    no_quotes: bool,
    /// The line that names the columns [default: the first that is as wide as the data]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    header_line: Option<u64>,
    /// Names for the columns, if no line gives them or in place of --header-line's
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    columns: Vec<String>,
    /// Leave out the rows that start at these lines, such as a row of units
    #[arg(long, value_name = "NUMBERS", value_delimiter = ',')]
    skip_lines: Vec<u64>,
    /// Fill short rows with empty cells, instead of rejecting them
    #[arg(long)]
    pad_rows: bool,
    /// Keep these columns as text; '*' is all of them
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    text: Vec<String>,
    /// What stands before the fraction of a number [default: told from the content]
    #[arg(long)]
    decimal: Option<Decimal>,
    /// Leave empty cells out, instead of storing "" or null
    #[arg(long)]
    omit_empty: bool,
}

fn separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("expected one ASCII character, or `tab`"),
    }
}

struct Column {
    index: usize,
    name: String,
    kind: Type,
}

/// What a row turns out to be.
enum Verdict {
    Data,
    Header,
    Skip(&'static str),
    Reject(String),
}

/// `seekable` is the file that `text` was unpacked and decoded from, if it can be read again.
pub fn read(
    text: Peeked,
    seekable: Option<&File>,
    file: &Place,
    loader: &mut Loader,
) -> Result<()> {
    let args = loader.args;
    let layout = Layout::of(&text.head, &args.table)?;
    loader.start_file();
    if let Some(mut source) = seekable {
        let columns = survey(text.into_reader(), &layout, &args.table, &mut loader.report)?;
        source.rewind()?;
        loader.report.progress.reset();
        let text =
            input::unpack(loader.report.progress.wrap_read(source))?.decode(args.encoding)?;
        write(text.into_reader(), &layout, &columns, file, loader)
    } else {
        let mut copy = input::spool(text.into_reader())?;
        let columns = survey(
            BufReader::new(&copy),
            &layout,
            &args.table,
            &mut loader.report,
        )?;
        copy.rewind()?;
        write(BufReader::new(&copy), &layout, &columns, file, loader)
    }
}

/// Calls `visit` with each row and what it is. Both passes do, so they agree.
fn each_row(
    text: impl Read,
    layout: &Layout,
    options: &Options,
    mut visit: impl FnMut(&Row, Verdict) -> Result<()>,
) -> Result<()> {
    let mut rows = Rows::new(text, layout.dialect);
    let mut next = rows.next()?;
    while let Some(row) = next {
        next = rows.next()?;
        visit(&row, judge(&row, next.is_none(), layout, options))?;
    }
    Ok(())
}

fn judge(row: &Row, is_last: bool, layout: &Layout, options: &Options) -> Verdict {
    let names = &layout.names;
    let width = names
        .iter()
        .rposition(|name| !name.is_empty())
        .map_or(0, |last| last + 1);
    let repeats_header = || {
        let cells = row
            .cells
            .iter()
            .map(|cell| cell.trim_start_matches('\u{feff}').trim());
        width > 1 && row.extent() == width && cells.zip(names).all(|(cell, name)| cell == name)
    };
    let cells = row.cells.len();
    let misfit = |remedy| {
        Verdict::Reject(format!(
            "the header has {width} cells, but this row has {cells}{remedy}"
        ))
    };
    if row.line < layout.header_line {
        Verdict::Skip("it is above the header")
    } else if row.line == layout.header_line {
        Verdict::Header
    } else if options.skip_lines.contains(&row.line) {
        Verdict::Skip("--skip-lines names it")
    } else if repeats_header() {
        Verdict::Skip("it repeats the header")
    } else if is_last && is_total(&row.cells[..width.min(cells)]) {
        Verdict::Skip("it is a row of totals")
    } else if cells < width && row.cells[0].starts_with("# ") {
        Verdict::Skip("it is a comment")
    } else if cells < width && !options.pad_rows {
        misfit("; see --pad-rows and --skip-lines")
    } else if row.extent() > names.len() {
        misfit("")
    } else {
        Verdict::Data
    }
}

/// Whether a row is the word "Total", with gaps and figures after it.
fn is_total(cells: &[String]) -> bool {
    let mut filled = cells
        .iter()
        .map(|cell| cell.trim())
        .filter(|cell| !cell.is_empty());
    let label = filled
        .next()
        .unwrap_or_default()
        .trim_end_matches(':')
        .to_lowercase();
    ["total", "totals", "grand total", "sum"].contains(&label.as_str())
        && filled.all(|cell| !cell.contains(char::is_alphabetic))
        && cells.iter().any(|cell| cell.trim().is_empty())
}

/// The first pass.
fn survey(
    text: impl Read,
    layout: &Layout,
    options: &Options,
    report: &mut Report,
) -> Result<Vec<Column>> {
    if let Some(name) = options
        .text
        .iter()
        .find(|name| *name != "*" && !layout.names.contains(name))
    {
        bail!("--text names {}, which is not a column", quoted(name));
    }
    report.progress.set_message("checking");
    let is_text = |name: &String| options.text.iter().any(|text| text == "*" || text == name);
    let mut surveys = vec![Survey::default(); layout.names.len()];
    let mut first_long_row = None;
    each_row(text, layout, options, |row, verdict| {
        if matches!(verdict, Verdict::Data) {
            for (survey, cell) in surveys.iter_mut().zip(&row.cells) {
                survey.add(row.line, cell);
                if cell.contains('\n') {
                    first_long_row.get_or_insert(row.line);
                }
            }
        }
        Ok(())
    })?;
    if let Some(line) = first_long_row {
        report.note(format!(
            "Some quoted cells run over several lines, first at line {line}"
        ));
    }

    let inferred = surveys
        .iter()
        .zip(&layout.names)
        .filter(|(_, name)| !is_text(name));
    let mut evident = inferred.filter_map(|(survey, _)| survey.evident_decimal());
    let shown = evident
        .next()
        .filter(|&first| evident.all(|other| other == first));
    let convention = Convention {
        separator: layout.dialect.separator,
        chosen: options.decimal,
        shown,
    };

    let mut columns = Vec::new();
    for (index, (survey, given)) in surveys.iter().zip(&layout.names).enumerate() {
        let mut name = given.clone();
        if given.is_empty() {
            if survey.is_empty() {
                continue;
            }
            name = format!("column_{}", index + 1);
            while layout.names.contains(&name) {
                name.push('_');
            }
            report.note(format!(
                "Column {} has no name, so it is stored as {name}",
                index + 1
            ));
        }
        let (kind, note) = if is_text(given) {
            (Type::Text, None)
        } else {
            survey.decide(&name, convention)?
        };
        if let Some(note) = note {
            report.note(note);
        }
        columns.push(Column { index, name, kind });
    }
    let types: Vec<_> = columns
        .iter()
        .map(|column| format!("{} ({})", column.name, column.kind.name()))
        .collect();
    report.note(format!("Columns: {}", types.join(", ")));
    Ok(columns)
}

/// The second pass.
fn write(
    text: impl Read,
    layout: &Layout,
    columns: &[Column],
    file: &Place,
    loader: &mut Loader,
) -> Result<()> {
    let options = &loader.args.table;
    let mut body = Vec::new();
    each_row(text, layout, options, |row, verdict| {
        let place = file.at(row.line);
        match verdict {
            Verdict::Header => {}
            Verdict::Skip(why) => loader.report.skip(&place, why),
            Verdict::Reject(why) => loader.report.reject(&place, why),
            Verdict::Data => {
                write_object(&mut body, row, columns, options.omit_empty);
                loader.record(&place, &body)?;
            }
        }
        Ok(())
    })
}

fn write_object(body: &mut Vec<u8>, row: &Row, columns: &[Column], omit_empty: bool) {
    body.clear();
    body.push(b'{');
    for column in columns {
        let cell = row.cells.get(column.index).map_or("", String::as_str);
        if omit_empty && column.kind.is_missing(cell) {
            continue;
        }
        if body.len() > 1 {
            body.push(b',');
        }
        json::write_string(body, &column.name);
        body.push(b':');
        column.kind.write(body, cell);
    }
    body.push(b'}');
}
