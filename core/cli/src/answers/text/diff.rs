//! A diff as text and as Markdown.

mod tables;

use std::fmt::Write;

use prof_analyze::diff::{Diff, Input, Message};
use prof_analyze::names::shortened;

use super::first;
use crate::answers::page::{Line, Page};
use tables::{Table, build_tables};

pub const MAX_LISTED_FAILURES: usize = 6;

pub struct DiffText<'a> {
    pub diff: &'a Diff,
    /// `None` if there is no gate.
    pub failures: Option<&'a [Message]>,
    /// The row limit of each table.
    pub top: usize,
}

/// A heading and its list.
struct Paragraph {
    title: &'static str,
    items: Vec<Message>,
}

fn describe_runs(input: &Input) -> String {
    match (input.run_count, input.outlier_count) {
        (1, _) => "1 run".into(),
        (run_count, 0) => format!("the mean of {run_count} runs"),
        (run_count, outlier_count) => format!(
            "the mean of {} runs (leaving out {outlier_count} far slower)",
            run_count - outlier_count
        ),
    }
}

impl DiffText<'_> {
    /// What precedes the tables.
    fn build_outcome(&self) -> Option<Paragraph> {
        let (title, items) = match self.failures {
            Some([]) => ("Gate passed", &[][..]),
            Some(failures) => ("Gate failed", failures),
            None if self.diff.problems.is_empty() => return None,
            None => ("The runs cannot be compared", &*self.diff.problems),
        };
        let mut listed = Vec::from_iter(items.iter().take(MAX_LISTED_FAILURES).cloned());
        if items.len() > listed.len() {
            listed.push(format!("and {} more", items.len() - listed.len()).into());
        }
        Some(Paragraph { title, items: listed })
    }

    /// What the figures are of.
    fn build_notes(&self) -> Vec<Message> {
        let Diff { before, after, uses_run_spread, totals, .. } = self.diff;
        let mut notes = Vec::new();
        if !self.diff.has_common_rows() {
            notes.push("The captures have no kernel, copy or call in common.".to_owned().into());
        }
        let noise_source = match uses_run_spread {
            true => "Noise is from the spread between runs.",
            false => "Noise is estimated from the events within the runs.",
        };
        let [before_runs, after_runs] = [before, after].map(describe_runs);
        notes.push(
            format!("Before is {before_runs}, and After is {after_runs}. {noise_source}").into(),
        );
        let filtered_sides = match before.filters == after.filters {
            true => vec![("Both sides are", before)],
            false => vec![("Before is", before), ("After is", after)],
        };
        for (subject, input) in filtered_sides.into_iter().filter(|it| !it.1.filters.is_empty()) {
            let (prefix, quoted) = (format!("{subject} filtered by "), input.filters.join(" "));
            notes.push(Message { prefix, quoted, suffix: ".".into() });
        }
        if totals.iter().any(|total| total.is_before_estimate || total.is_after_estimate) {
            notes.push("~ marks an estimate from the launches that were timed.".to_owned().into());
        }
        notes
    }

    pub fn write_plain(&self, page: &mut Page) {
        if let Some(Paragraph { title, items }) = self.build_outcome() {
            page.styled("", title, |line| colored::Colorize::bold(line));
            items.iter().for_each(|item| page.paragraph("- ", &item.to_string()));
            page.blank();
        }
        self.build_notes().iter().for_each(|note| page.paragraph("", &note.to_string()));
        for Table { title, headings, lines, top } in build_tables(self.diff, self.top) {
            page.heading(title);
            first(page, &lines, top, |page, lines| page.table(headings, lines));
        }
    }

    pub fn format_markdown(&self) -> String {
        let mut text = String::new();
        if let Some(Paragraph { title, items }) = self.build_outcome() {
            let items = items.iter().map(|item| format!("\n- {}", format_message(item)));
            let list = String::from_iter(items);
            let _ =
                writeln!(text, "**{title}**{}{list}\n", if list.is_empty() { "" } else { "\n" });
        }
        let notes = Vec::from_iter(self.build_notes().iter().map(format_message));
        let _ = writeln!(text, "{}", notes.join(" "));
        build_tables(self.diff, self.top).iter().for_each(|table| write_table(&mut text, table));
        text
    }
}

/// In a code span, users' text can hold no markup, link or mention.
fn format_code_span(text: &str) -> String {
    let text = shortened(text, 160);
    let longest_run = text.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    format!("{fence} {text} {fence}")
}

/// Between two tildes, GitHub strikes text through.
fn escape_tildes(text: &str) -> String {
    text.replace('~', "\\~")
}

fn format_message(Message { prefix, quoted, suffix }: &Message) -> String {
    let quoted = if quoted.is_empty() { String::new() } else { format_code_span(quoted) };
    format!("{}{quoted}{suffix}", escape_tildes(prefix))
}

fn write_table(text: &mut String, table: &Table) {
    let Table { title, headings, lines, top } = table;
    let format_code_cell = |cell: &str| format_code_span(cell).replace('|', "\\|");
    // A metric's name and unit may be the user's too.
    let format_figure = |cell: &String| {
        let is_plain = cell.chars().all(|it| it.is_alphanumeric() || " +-.,%→±~".contains(it));
        if is_plain { escape_tildes(cell) } else { format_code_cell(cell) }
    };
    let _ = writeln!(text, "\n**{title}**\n\n| {} |", headings.join(" | "));
    let _ = writeln!(text, "| --- |{} --- |", " ---: |".repeat(headings.len() - 2));
    for Line { figures, name, .. } in lines.iter().take(*top) {
        let figures = Vec::from_iter(figures.iter().map(format_figure)).join(" | ");
        let name = if table.has_user_names() { format_code_cell(name) } else { name.clone() };
        let _ = writeln!(text, "| {figures} | {name} |");
    }
    if lines.len() > *top {
        let _ = writeln!(text, "\nAnd {} more.", lines.len() - top);
    }
}
