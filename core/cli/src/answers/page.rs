//! Lays text and tables out for a terminal. Names and prose are made printable.

use std::fmt::Write;

use colored::{ColoredString, Colorize};
use console::Term;
use prof_analyze::names::{cut, printable, shortened, width};

const LEAST_NAME_COLUMNS: usize = 20;
/// A name that would be truncated to fewer columns goes on a line of its own.
const MIN_TRUNCATED_NAME_COLUMNS: usize = 48;

/// Right-aligned figures, then a name.
pub struct Line {
    pub figures: Vec<String>,
    pub name: String,
    /// A C++ function, which is shortened by its structure.
    pub is_function: bool,
}

pub struct Page {
    pub text: String,
    /// `None` leaves names whole.
    columns: Option<usize>,
}

/// `None` if it is not a terminal and `COLUMNS` is not set.
pub fn columns_of(terminal: &Term) -> Option<usize> {
    let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let found = asked.or_else(|| terminal.size_checked().map(|(_, columns)| columns.into()));
    found.map(|columns: usize| columns.max(40))
}

/// For `--top`, where 0 is no limit.
pub fn row_limit(text: &str) -> Result<usize, std::num::ParseIntError> {
    text.parse().map(|top| if top == 0 { usize::MAX } else { top })
}

impl Page {
    pub fn new(columns: Option<usize>) -> Self {
        Self { text: String::new(), columns }
    }

    pub fn columns(&self) -> usize {
        self.columns.unwrap_or(80)
    }

    /// For a name on one line with `text`.
    pub fn room_beside(&self, text: &str) -> usize {
        self.columns
            .map_or(usize::MAX, |all| all.saturating_sub(width(text) + 2).max(LEAST_NAME_COLUMNS))
    }

    pub fn blank(&mut self) {
        self.text.push('\n');
    }

    pub fn heading(&mut self, title: &str) {
        self.blank();
        self.styled("", title, |line| line.bold());
    }

    pub fn paragraph(&mut self, lead: &str, text: &str) {
        self.styled(lead, text, |line| line.normal());
    }

    /// Lines after the first are indented to the end of `lead`. Only a terminal's lines are wrapped.
    pub fn styled(&mut self, lead: &str, text: &str, style: fn(&str) -> ColoredString) {
        let (text, indent) = (printable(text), " ".repeat(width(lead)));
        let options = textwrap::Options::new(self.columns.unwrap_or(usize::MAX))
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .break_words(false)
            .initial_indent(lead)
            .subsequent_indent(&indent);
        for line in textwrap::wrap(&text, options) {
            let _ = writeln!(self.text, "{}", style(&line));
        }
    }

    /// The last of `headings` is that of the names.
    pub fn table(&mut self, headings: &[&str], lines: &[Line]) {
        let Some((name, headings)) = headings.split_last() else { return };
        let headings = Vec::from_iter(headings.iter().map(|heading| heading.to_string()));
        let figures = || [&headings].into_iter().chain(lines.iter().map(|line| &line.figures));
        let room_after = |aligned: &[String]| {
            self.columns.map_or(usize::MAX, |all| {
                all.saturating_sub(width(&aligned[0])).max(LEAST_NAME_COLUMNS)
            })
        };
        let mut aligned = align(figures().cloned().collect(), "  ");
        // Names need the room more than the figures need their spaces.
        if lines.iter().any(|line| width(&line.name) > room_after(&aligned)) {
            let tight =
                |row: &Vec<String>| row.iter().map(|figure| without_space(figure)).collect();
            aligned = align(figures().map(tight).collect(), " ");
        }
        let room = room_after(&aligned);
        let _ = writeln!(self.text, "{}", format!("{}{name}", aligned[0]).dimmed());
        for (line, figures) in lines.iter().zip(&aligned[1..]) {
            let fit = if line.is_function { shortened } else { cut };
            let name = fit(&line.name, room);
            let is_truncated = width(&line.name) > room && name.contains('…');
            let _ = if is_truncated && room < MIN_TRUNCATED_NAME_COLUMNS {
                let name = fit(&line.name, self.columns() - 4);
                writeln!(self.text, "{}\n    {name}", figures.trim_end())
            } else {
                writeln!(self.text, "{figures}{name}")
            };
        }
    }
}

/// Between a number and its unit, and before its error. Words keep theirs.
fn without_space(figure: &str) -> String {
    let is_quantity = figure.trim_start_matches(['~', '-', '+']).starts_with(char::is_numeric);
    let word_count = figure.split(' ').filter(|word| !word.starts_with('±')).count();
    if is_quantity && word_count == 2 { figure.replace(' ', "") } else { figure.into() }
}

fn align(rows: Vec<Vec<String>>, gap: &str) -> Vec<String> {
    let widest = |column: usize| rows.iter().map(|row| width(&row[column])).max();
    let widths: Vec<usize> = (0..rows[0].len()).filter_map(widest).collect();
    let pad = |(figure, &width)| format!("{figure:>width$}{gap}");
    rows.iter().map(|row| row.iter().zip(&widths).map(pad).collect()).collect()
}
