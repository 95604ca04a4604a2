//! Finding a table's separator and its header, below any title, from its first rows.

use std::collections::{BTreeMap, HashSet};
use std::iter;

use anyhow::{Context as _, Result, bail, ensure};

use super::Options;
use super::number::{self, Decimal};
use super::rows::{Dialect, QUOTE_REMEDY, Row, Rows};
use crate::cli::load::input::NOT_UTF_8;
use crate::cli::load::report::quoted;

const ROWS_SAMPLED: usize = 200;
const MAX_COLUMNS: usize = 16_384;
/// In rising order of preference when they fit equally well.
const SEPARATORS: [u8; 4] = *b"|,;\t";

pub struct Layout {
    pub dialect: Dialect,
    /// The header's line; rows above it are titles. Zero if the names came from `--columns`.
    pub header_line: u64,
    /// The columns' names, empty where the header has none.
    pub names: Vec<String>,
}

impl Layout {
    pub fn of(head: &[u8], options: &Options) -> Result<Self> {
        if let Err(error) = std::str::from_utf8(head)
            && error.error_len().is_some()
        {
            let line = 1 + memchr::memchr_iter(b'\n', &head[..error.valid_up_to()]).count();
            bail!("line {line}: {NOT_UTF_8}");
        }
        let first_break = memchr::memchr2(b'\r', b'\n', head).map(|at| &head[at..]);
        let ends_lines_in_cr = matches!(first_break, Some([b'\r', rest @ ..]) if !rest.starts_with(b"\n") && !rest.starts_with(b"\r\n"));
        let dialect = |separator| Dialect {
            separator,
            is_padded: false,
            ends_lines_in_cr,
            has_quotes: !options.no_quotes,
        };
        let separator = options
            .separator
            .or_else(|| separator_hint(head))
            .unwrap_or_else(|| {
                let fit = |&separator: &u8| {
                    let rows = sample(head, dialect(separator), options);
                    let (count, width) =
                        commonest(rows.iter().map(|row| row.cells.len()).filter(|&n| n > 1));
                    // Commas in a few cells of a single column do not make it a table.
                    if count * 3 < rows.len() {
                        (0, 0)
                    } else {
                        (count, width)
                    }
                };
                SEPARATORS
                    .into_iter()
                    .filter(|s| fit(s).0 > 0)
                    .max_by_key(fit)
                    .unwrap_or(b',')
            });
        let mut dialect = dialect(separator);
        if !options.columns.is_empty() {
            return Self::new(dialect, options.header_line.unwrap_or(0), &options.columns);
        }

        let mut header = find_header(&sample(head, dialect, options), options)?;
        if header.cells.len() > 1 && header.cells[1..].iter().all(|name| name.starts_with(' ')) {
            dialect.is_padded = true;
            header = find_header(&sample(head, dialect, options), options)?;
        }
        Self::new(dialect, header.line, &header.cells)
    }

    fn new(dialect: Dialect, header_line: u64, names: &[String]) -> Result<Self> {
        let names: Vec<_> = names.iter().map(|name| name.trim().to_owned()).collect();
        ensure!(
            names.len() <= MAX_COLUMNS,
            "the table has over {MAX_COLUMNS} columns"
        );
        let mut seen = HashSet::new();
        if let Some(name) = names
            .iter()
            .find(|name| !name.is_empty() && !seen.insert(*name))
        {
            bail!(
                "two columns are named {}; rename one, or pass --header-line {} and --columns",
                quoted(name),
                header_line.max(1)
            );
        }
        Ok(Self {
            dialect,
            header_line,
            names,
        })
    }
}

/// Excel's first line, `sep=;`.
fn separator_hint(head: &[u8]) -> Option<u8> {
    match head.strip_prefix(b"sep=")? {
        [separator, b'\r' | b'\n', ..] => Some(*separator),
        _ => None,
    }
}

/// The first rows from `--header-line` on. A fault ends the sample; the full pass reports it.
fn sample(head: &[u8], dialect: Dialect, options: &Options) -> Vec<Row> {
    let mut rows = Rows::new(head, dialect);
    iter::from_fn(|| rows.next().ok().flatten())
        .filter(|row| row.line >= options.header_line.unwrap_or(0))
        .take(ROWS_SAMPLED)
        .collect()
}

/// How often the commonest value occurs, and that value. Ties go to the larger.
fn commonest(values: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    for value in values {
        *counts.entry(value).or_insert(0) += 1;
    }
    counts
        .into_iter()
        .map(|(value, count)| (count, value))
        .max()
        .unwrap_or((0, 0))
}

/// The header is the first row that is as wide as the data.
fn find_header(rows: &[Row], options: &Options) -> Result<Row> {
    let first = rows
        .first()
        .with_context(|| format!("no row of column names could be read; {QUOTE_REMEDY}"))?;
    if let Some(line) = options.header_line {
        ensure!(first.line == line, "no row starts at line {line}");
        return Ok(first.clone());
    }
    let (_, width) = commonest(rows.iter().map(Row::extent).filter(|&extent| extent > 1));
    let is_comment = |row: &Row| row.cells[0].starts_with("# ");
    let index = rows
        .iter()
        .position(|row| row.extent() >= width && !is_comment(row));
    // One wide row among narrow ones is a faulty row, not a header below many titles.
    let index = index
        .filter(|&index| index <= 4 || index * 2 < rows.len())
        .unwrap_or(0);
    let header = &rows[index];

    // A row of words just above may be the true header, with a name missing.
    if let Some(above) = rows[..index].last() {
        let is_name = |cell: &String| !cell.starts_with(char::is_numeric) && !cell.ends_with(':');
        // Over two columns, a title is told from a lone name only by having several words.
        let is_lone_name = width == 2 && !above.cells[0].trim().contains(' ');
        let could_be_header =
            (above.extent() * 2 > width.max(2) || is_lone_name) && above.cells.iter().all(is_name);
        ensure!(
            !could_be_header || above.line + 1 < header.line || is_comment(above),
            "either line {} or line {} could name the columns; choose with --header-line",
            above.line,
            header.line
        );
    }
    let is_year = |cell: &str| {
        cell.parse()
            .is_ok_and(|year: u16| (1800..2200).contains(&year))
    };
    let is_data = |cell: &&String| {
        let is_number = |decimal| number::parse(cell.trim(), decimal).is_some();
        (is_number(Decimal::Point) || is_number(Decimal::Comma)) && !is_year(cell.trim())
    };
    if let Some(cell) = header.cells.iter().find(is_data) {
        bail!(
            "line {line} should name the columns, but holds {}; name them with --columns, \
             or pass --header-line {line} if it does",
            quoted(cell),
            line = header.line
        );
    }
    Ok(header.clone())
}
