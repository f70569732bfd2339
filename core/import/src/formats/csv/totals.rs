//! Reads a stats file, which has a count and a total for each name.

use anyhow::Result;
use prof_capture::Category;

use super::columns::Column;
use super::events::unescape_name;
use super::table::{Table, is_total_label};
use crate::formats::domain::parse_domain;
use crate::trace::{Family, Metadata, Total};

struct Row {
    name: String,
    count: u64,
    total_ns: u64,
}

/// `suffix` is the end of the file's name. The totals of `traced` families say nothing new.
pub fn read_totals(
    table: &mut Table,
    suffix: &str,
    traced: &[Family],
    metadata: &mut Metadata,
) -> Result<()> {
    let mut rows = Vec::new();
    table.for_each_row(|row| {
        let name = row.get_cell(Column::Name);
        let parse = |column| row.require(column, row.parse_integer(column)?);
        match (parse(Column::Calls), parse(Column::Total)) {
            // A spreadsheet may leave a sum blank, or round it.
            (Err(_), _) | (_, Err(_)) if is_summary_label(name) => {}
            (count, total_ns) => {
                let name = String::from_utf8_lossy(unescape_name(name)).into();
                rows.push(Row { name, count: count?, total_ns: total_ns? });
            }
        }
        Ok(())
    })?;

    // A kernel may be named `total`, so the row must also equal the sum of the others.
    let sum_rows = |get: fn(&Row) -> u64| rows.iter().map(|row| u128::from(get(row))).sum::<u128>();
    let sums = [sum_rows(|row| row.count), sum_rows(|row| row.total_ns)];
    let summary_index = rows.iter().rposition(|row| {
        is_summary_label(row.name.as_bytes())
            && [row.count, row.total_ns].map(|value| 2 * u128::from(value)) == sums
    });
    if let Some(index) = summary_index {
        rows.remove(index);
    }
    for Row { name, count, total_ns } in rows {
        match infer_family(suffix, &name) {
            Some(family) if !traced.contains(&family) => {
                let family = metadata.intern_family(family)?;
                let name = metadata.intern_name(family, name.as_bytes());
                metadata.totals.push(Total { name, count, total_ns });
            }
            None if traced.is_empty() => metadata.count_skipped("sums of entire domains", 1),
            _ => {}
        }
    }
    Ok(())
}

fn is_summary_label(name: &[u8]) -> bool {
    name.is_empty() || is_total_label(name)
}

/// Returns `None` for sums of other files' rows, and for records that are not read.
fn infer_family(suffix: &str, name: &str) -> Option<Family> {
    let is_function = !name.contains(['(', '.']);
    let after_hip = name.trim_start_matches('_').strip_prefix("hip");
    Some(match suffix.strip_suffix("_stats") {
        Some("domain" | "other" | "scratch_memory" | "memory_allocation") => return None,
        Some("kernel") => Family::KERNEL,
        Some("copy" | "memory_copy") => Family::COPY,
        Some(subject) => parse_domain(&format!("{subject}_api")),
        None if name.starts_with("MEMORY_COPY_") => Family::COPY,
        None if is_function && name.starts_with("hsa_") => Family::new("hsa", Category::Call),
        None if is_function && after_hip.is_some_and(|it| it.starts_with(char::is_uppercase)) => {
            Family::new("hip", Category::Call)
        }
        None => Family::KERNEL,
    })
}
