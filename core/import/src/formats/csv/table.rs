//! One CSV file, read by the names of its columns.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::ByteRecord;

use super::columns::{Column, Content, classify_header, parse_heading};
use crate::decimal::parse_scaled;
use crate::input::{Input, format_read_error, open_input};

const MAX_ROW_BYTES: usize = 4 << 20;
const MAX_COLUMNS: usize = 1 << 14;
/// The header may come after a title.
const MAX_HEADER_ROW: usize = 20;

/// A quote that is never closed would make one row of the rest of the file.
struct BoundedReader<'a> {
    input: Input<'a>,
    row_bytes: usize,
}

impl Read for BoundedReader<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        if self.row_bytes > MAX_ROW_BYTES {
            return Err(io::Error::other("the row is longer than the limit of 4 MiB"));
        }
        self.input.read(bytes).inspect(|length| self.row_bytes += length)
    }
}

/// The header, and the current row.
pub struct Table<'a> {
    path: PathBuf,
    pub content: Content,
    /// The indices and headings of the columns that are not known by name.
    pub other_columns: Vec<(usize, String)>,
    pub is_truncated: bool,
    reader: csv::Reader<BoundedReader<'a>>,
    indices: [Option<usize>; Column::Unused as usize + 1],
    headings: Vec<String>,
    row: ByteRecord,
}

impl<'a> Table<'a> {
    /// Returns `None` if the file has no header of these tools.
    pub fn open(path: &Path, progress: &'a AtomicU64) -> Result<Option<Self>> {
        for delimiter in *b",;\t" {
            let input = open_input(path, progress).with_context(|| format_read_error(path))?;
            let mut builder = csv::ReaderBuilder::new();
            builder.has_headers(false).flexible(true).delimiter(delimiter).buffer_capacity(1 << 16);
            let mut table = Self {
                path: path.into(),
                content: Content::Totals,
                other_columns: Vec::new(),
                is_truncated: false,
                reader: builder.from_reader(BoundedReader { input, row_bytes: 0 }),
                indices: [None; _],
                headings: Vec::new(),
                row: ByteRecord::new(),
            };
            for _ in 0..MAX_HEADER_ROW {
                if table.read_record().unwrap_or(false) && table.parse_header() {
                    return Ok(Some(table));
                }
            }
        }
        Ok(None)
    }

    fn parse_header(&mut self) -> bool {
        let decode = |cell| String::from_utf8_lossy(cell).trim().to_owned();
        self.headings = self.row.iter().take(MAX_COLUMNS + 1).map(decode).collect();
        (self.indices, self.other_columns) = ([None; _], Vec::new());
        for (index, heading) in self.headings.iter().enumerate() {
            match parse_heading(heading) {
                Some(column) => _ = self.indices[column as usize].get_or_insert(index),
                None => self.other_columns.push((index, heading.clone())),
            }
        }
        let content = classify_header(|column| self.has_column(column));
        self.content = content.unwrap_or(self.content);
        content.is_some() && self.row.len() <= MAX_COLUMNS
    }

    /// Skips blank rows.
    fn read_record(&mut self) -> csv::Result<bool> {
        loop {
            self.reader.get_mut().row_bytes = 0;
            match self.reader.read_byte_record(&mut self.row) {
                Ok(true) if self.row.as_slice().trim_ascii().is_empty() => {}
                Err(error) if is_unexpected_eof(&error) => {
                    self.is_truncated = true;
                    return Ok(false);
                }
                result => return result,
            }
        }
    }

    /// Moves to the next row of data. Returns false at the end.
    pub fn read_row(&mut self) -> Result<bool> {
        while self.read_record()? {
            if self.is_summary_row() {
                continue;
            }
            let (found, expected) = (self.row.len(), self.headings.len());
            if found < expected && !self.headings[found..].iter().all(String::is_empty) {
                let position = self.row.position().cloned();
                self.is_truncated = !self.read_record()?;
                self.row.set_position(position);
                ensure!(self.is_truncated, "it has {found} cells, and the header has {expected}");
                return Ok(false);
            }
            if !self.row.iter().skip(expected).all(|cell| cell.trim_ascii().is_empty()) {
                self.join_unquoted_name()?;
            }
            return Ok(true);
        }
        Ok(false)
    }

    /// Whether the row is a spreadsheet's sum of the events. A kernel or a range may be named
    /// `total` too, but its row also has an agent or a domain.
    fn is_summary_row(&self) -> bool {
        let (name, owner) = match self.content {
            Content::Totals => return false,
            Content::Calls => (Column::Function, Column::Domain),
            Content::Copies => (Column::Direction, Column::Direction),
            _ => (Column::KernelName, self.get_agent_column()),
        };
        let mut cells = self.row.iter().map(<[u8]>::trim_ascii).enumerate();
        let Some((index, first_cell)) = cells.find(|(_, cell)| !cell.is_empty()) else {
            return false;
        };
        let is_name = self.indices[name as usize] == Some(index) && name != owner;
        let lacks_owner = || self.has_column(owner) && self.get_cell(owner).is_empty();
        is_total_label(first_cell) && (!is_name || lacks_owner())
    }

    /// Old releases of rocprof do not quote a kernel's name.
    fn join_unquoted_name(&mut self) -> Result<()> {
        let (found, expected) = (self.row.len(), self.headings.len());
        let index = self.indices[Column::KernelName as usize];
        let Some(index) = index.or(self.indices[Column::Name as usize]) else {
            bail!("it has {found} cells, and the header has {expected}");
        };
        let mut cells = Vec::from_iter(self.row.iter().map(<[u8]>::to_vec));
        let name = cells[index..=index + found - expected].join(&b',');
        ensure!(
            ["]", ")", ">", ".kd"].iter().any(|suffix| name.ends_with(suffix.as_bytes())),
            "it has {found} cells, and the header has {expected}"
        );
        let count_byte = |bracket| name.iter().filter(|&&byte| byte == bracket).count();
        ensure!(count_byte(b'(') == count_byte(b')'), "a name with commas needs quotes around it");
        cells.splice(index..=index + found - expected, [name]);
        let position = self.row.position().cloned();
        self.row = cells.into();
        self.row.set_position(position);
        Ok(())
    }

    /// An error names the file and the line.
    pub fn for_each_row(&mut self, mut visit: impl FnMut(&Self) -> Result<()>) -> Result<()> {
        let mut visit_rows = || -> Result<()> {
            while self.read_row()? {
                visit(self)?;
            }
            Ok(())
        };
        visit_rows().with_context(|| {
            let line = self.row.position().map_or(0, csv::Position::line);
            format!("cannot read line {line} of {}", self.path.display())
        })
    }

    pub fn has_column(&self, column: Column) -> bool {
        self.indices[column as usize].is_some()
    }

    pub fn get_agent_column(&self) -> Column {
        if self.has_column(Column::Agent) { Column::Agent } else { Column::Gpu }
    }

    /// Returns an empty cell if there is no such column.
    pub fn get_cell(&self, column: Column) -> &[u8] {
        self.indices[column as usize].map_or(&[], |index| self.get_cell_at(index))
    }

    fn get_cell_at(&self, index: usize) -> &[u8] {
        self.row.get(index).unwrap_or_default().trim_ascii()
    }

    pub fn get_text(&self, column: Column) -> String {
        String::from_utf8_lossy(self.get_cell(column)).into()
    }

    /// Returns `None` for an empty cell, and an error that says `expected` if `parse` fails.
    fn parse_cell<T>(
        &self,
        index: Option<usize>,
        expected: &str,
        parse: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(index) = index.filter(|&index| !self.get_cell_at(index).is_empty()) else {
            return Ok(None);
        };
        parse(self.get_cell_at(index)).map(Some).ok_or_else(|| self.reject_cell(index, expected))
    }

    fn reject_cell(&self, index: usize, expected: &str) -> anyhow::Error {
        let cell = String::from_utf8_lossy(self.get_cell_at(index));
        let advice = match cell.contains([',', '+']) {
            true => ". If a spreadsheet has changed it, use the file as the profiler wrote it",
            false => "",
        };
        anyhow!("{:.40} is `{cell:.40}`, which is not {expected}{advice}", self.headings[index])
    }

    pub fn parse_integer<T: TryFrom<u64>>(&self, column: Column) -> Result<Option<T>> {
        let parse = |cell: &[u8]| parse_integer(cell)?.try_into().ok();
        self.parse_cell(self.indices[column as usize], "an integer in range", parse)
    }

    pub fn parse_timestamp(&self, column: Column) -> Result<Option<u64>> {
        self.parse_cell(
            self.indices[column as usize],
            "a timestamp in nanoseconds",
            parse_timestamp,
        )
    }

    /// Turns the `None` that `column` gave into an error.
    pub fn require<T>(&self, column: Column, value: Option<T>) -> Result<T> {
        let index = self.indices[column as usize].context("a column is missing")?;
        value.ok_or_else(|| self.reject_cell(index, "a number"))
    }

    /// Returns `None` for an empty cell, and for one that is not finite.
    pub fn parse_real_at(&self, index: usize) -> Result<Option<f64>> {
        let parse = |cell: &[u8]| str::from_utf8(cell).ok()?.parse::<f64>().ok();
        Ok(self.parse_cell(Some(index), "a number", parse)?.filter(|real| real.is_finite()))
    }

    pub fn parse_real(&self, column: Column) -> Result<Option<f64>> {
        self.indices[column as usize].map_or(Ok(None), |index| self.parse_real_at(index))
    }

    /// Whether the cell is meant as a number, however it is written.
    pub fn is_numeric_at(&self, index: usize) -> bool {
        self.parse_real_at(index).is_ok()
            || self.get_cell_at(index).iter().all(|it| b"0123456789,.+-eE ".contains(it))
    }
}

fn is_unexpected_eof(error: &csv::Error) -> bool {
    matches!(error.kind(), csv::ErrorKind::Io(it) if it.kind() == io::ErrorKind::UnexpectedEof)
}

pub fn is_total_label(cell: &[u8]) -> bool {
    let label = cell.strip_suffix(b":").unwrap_or(cell);
    ["total", "totals", "grand total", "subtotal", "sum"]
        .iter()
        .any(|known| label.eq_ignore_ascii_case(known.as_bytes()))
}

/// The integer may end in a point and zeros.
#[inline]
fn parse_integer(cell: &[u8]) -> Option<u64> {
    let mut fraction = cell.iter().skip_while(|&&byte| byte != b'.').skip(1);
    parse_scaled(cell, 0).filter(|_| fraction.all(|&digit| digit == b'0'))
}

/// rocprof-compute averages the timestamps of its passes as floats, and Python prints a float from
/// 1e16 on with an exponent and all its digits. A spreadsheet's `1.55E+15` has lost most of them.
#[inline]
fn parse_timestamp(cell: &[u8]) -> Option<u64> {
    match *cell {
        [ref mantissa @ .., b'e', b'+', b'1', digit @ b'6'..=b'9'] => {
            parse_scaled(mantissa, usize::from(10 + digit - b'0'))
        }
        _ => parse_scaled(cell, 0),
    }
}
