//! Finding a table's separator and its header, below any title, from its first rows.

use std::collections::{BTreeMap, HashSet};
use std::iter;

use anyhow::{Context as _, Result, bail, ensure};

use super::number;
use super::rows::{Dialect, QUOTE_REMEDY, Row, Rows};
use crate::cli::load::args::{Decimal, TableOptions};
use crate::cli::load::report::quoted;
use crate::cli::load::stream::NOT_UTF_8;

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
    pub fn of(head: &[u8], options: &TableOptions) -> Result<Self> {
        if let Err(error) = std::str::from_utf8(head)
            && error.error_len().is_some()
        {
            let line = 1 + memchr::memchr_iter(b'\n', &head[..error.valid_up_to()]).count();
            bail!("line {line}: {NOT_UTF_8}");
        }
        let first_break = memchr::memchr2(b'\r', b'\n', head).map(|at| &head[at..]);
        let ends_lines_in_cr = match first_break {
            Some([b'\r', b'\n', ..] | [b'\r', b'\r', b'\n', ..]) => false,
            other => matches!(other, Some([b'\r', ..])),
        };
        let dialect = |separator| Dialect {
            separator,
            is_padded: false,
            ends_lines_in_cr,
            has_quotes: !options.no_quotes,
        };
        let fit = |separator| {
            let rows = sample(head, dialect(separator), options);
            let widths = rows.iter().map(|row| row.cells.len());
            let (count, width) = commonest(widths.filter(|&width| width > 1));
            // Commas in a few cells of a single column do not make it a table.
            (count > 0 && count * 3 >= rows.len()).then_some(((count, width), separator))
        };
        let best = || {
            SEPARATORS
                .into_iter()
                .filter_map(fit)
                .max_by_key(|(fit, _)| *fit)
        };
        let given = options.separator.or_else(|| separator_hint(head));
        let mut dialect = dialect(given.or_else(|| Some(best()?.1)).unwrap_or(b','));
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
fn sample(head: &[u8], dialect: Dialect, options: &TableOptions) -> Vec<Row> {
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
fn find_header(rows: &[Row], options: &TableOptions) -> Result<Row> {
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

    // A narrower row above may be the true header, with names missing. Then all between are data.
    let is_year = |cell: &str| {
        cell.parse()
            .is_ok_and(|year: u16| (1800..2200).contains(&year))
    };
    let is_name = |cell: &String| {
        is_year(cell) || !(cell.starts_with(char::is_numeric) || cell.ends_with(':'))
    };
    let has_figures = rows[index..]
        .iter()
        .any(|row| !row.cells.iter().all(is_name));
    let could_be_header = |above: &&Row| {
        let (names, first) = (&above.cells[..above.extent()], above.cells[0].trim());
        let is_next = above.line + 1 == header.line;
        names.iter().all(is_name)
            && match names {
                _ if is_comment(above) => is_next && names.len() == width,
                // A title is told from a lone name by its words, or by what stands below.
                [_] => {
                    !first.contains(' ')
                        && !first.contains('=')
                        && ((is_next && width == 2) || !has_figures)
                }
                // A comma in a sentence has a space after it.
                [_, second, ..] => !second.starts_with(' ') || (is_next && names.len() * 2 > width),
                [] => false,
            }
    };
    // A header with gaps, above a full row of words and then figures, may only group the columns.
    let has_gap = |row: &Row| row.cells.iter().take(width).any(String::is_empty);
    let below = rows.get(index + 1).filter(|below| {
        has_figures && has_gap(header) && !has_gap(below) && below.cells.iter().all(is_name)
    });
    if let Some(other) = rows[..index].iter().find(could_be_header).or(below) {
        let (first, second) = (other.line.min(header.line), other.line.max(header.line));
        bail!(
            "either line {first} or line {second} could name the columns; choose with --header-line"
        );
    }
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
