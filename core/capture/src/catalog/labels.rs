//! Groups the labels of ranges and marks that differ only in their numbers, and names each group
//! without the numbers that are counters.

use std::fmt::Write;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Name;

/// Stands for a number in a template, which therefore has no other digit.
const PLACEHOLDER: char = '0';
/// A longer run of digits may not fit in a `u64`, and is read as several numbers.
const MAX_DIGIT_COUNT: usize = 19;
/// A number with fewer distinct values is never a counter.
const MIN_COUNTER_VALUES: usize = 3;
/// A number with more distinct values is always one, which bounds the number of names.
const MAX_INDEX_VALUES: usize = 256;
/// What PyTorch's `emit_nvtx` appends to an operator's name, and the field for each.
const KEYED_COUNTERS: [(&str, &str); 2] = [(", seq = ", "seq"), (", op_id = ", "op_id")];
/// With `record_shapes`, the list of the `op_id`s that produced the inputs.
const INPUT_IDS_KEY: &str = ", input_op_ids = ";
const SEPARATORS: [char; 7] = [' ', '#', '_', '-', ':', '=', '.'];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NumberRole {
    /// Part of the name, such as a size or a layer's index.
    Literal,
    /// Consecutive values. The order of the events decides between the other two roles.
    Undecided,
    Counter,
}

#[derive(Clone, Copy)]
pub struct LabelId {
    pub id: u32,
    pub kind: u32,
}

/// The labels that share a template.
#[derive(Default)]
pub struct LabelGroup {
    pub labels: Vec<LabelId>,
    /// One for each number of the template.
    pub roles: Vec<NumberRole>,
    /// `roles.len()` entries for each label.
    values: Vec<u64>,
    digit_counts: Vec<u8>,
}

/// By template.
#[derive(Default)]
pub struct LabelGroups(FxHashMap<Name, LabelGroup>);

impl LabelGroups {
    pub fn add_label(&mut self, label: LabelId, name: Name) {
        let text = remove_input_ids(name.text);
        let (mut template, mut numbers, mut rest) = (String::new(), Vec::new(), text.as_str());
        while let Some(start) = rest.find(|it: char| it.is_ascii_digit()) {
            let digits = rest[start..].bytes().take(MAX_DIGIT_COUNT).take_while(u8::is_ascii_digit);
            let (value, digit_count) = digits.fold((0, 0u8), |(value, count), digit| {
                (value * 10 + u64::from(digit - b'0'), count + 1)
            });
            template.push_str(&rest[..start]);
            template.push(PLACEHOLDER);
            numbers.push((value, digit_count));
            rest = &rest[start + usize::from(digit_count)..];
        }
        let group = self.0.entry(Name { text: template + rest, ..name }).or_default();
        group.labels.push(label);
        group.values.extend(numbers.iter().map(|number| number.0));
        group.digit_counts.extend(numbers.iter().map(|number| number.1));
    }

    /// Returns each template with its group, in order of definition.
    pub fn classify_numbers(self) -> Vec<(Name, LabelGroup)> {
        let mut groups = Vec::from_iter(self.0);
        groups.sort_unstable_by_key(|(_, group)| group.labels[0].id);
        for (template, group) in &mut groups {
            let literals = Vec::from_iter(template.text.split(PLACEHOLDER));
            let number_count = literals.len() - 1;
            let classify = |index: usize| {
                let values = group.values.iter().skip(index).step_by(number_count).copied();
                classify_number(literals[index], literals[index + 1], values)
            };
            group.roles = (0..number_count).map(classify).collect();
        }
        groups
    }
}

fn remove_input_ids(mut text: String) -> String {
    if let Some(start) = text.find(INPUT_IDS_KEY) {
        let end = text[start..].rfind(']').map_or(text.len(), |offset| start + offset + 1);
        text.replace_range(start..end, "");
    }
    text
}

fn find_key(prefix: &str) -> Option<(&'static str, &'static str)> {
    KEYED_COUNTERS.into_iter().find(|(key, _)| prefix.ends_with(key))
}

/// `prefix` and `suffix` are the template's text on each side of the number.
fn classify_number(prefix: &str, suffix: &str, values: impl Iterator<Item = u64>) -> NumberRole {
    if find_key(prefix).is_some() {
        return NumberRole::Counter;
    }
    let mut distinct = FxHashSet::default();
    for value in values {
        distinct.insert(value);
        if distinct.len() > MAX_INDEX_VALUES {
            return NumberRole::Counter;
        }
    }
    let is_in_word =
        prefix.ends_with(char::is_alphabetic) || suffix.starts_with(char::is_alphabetic);
    let span = distinct.iter().max().zip(distinct.iter().min()).map(|(max, min)| max - min + 1);
    let is_consecutive = span == Some(distinct.len() as u64);
    if !is_in_word && is_consecutive && distinct.len() >= MIN_COUNTER_VALUES {
        NumberRole::Undecided
    } else {
        NumberRole::Literal
    }
}

impl LabelGroup {
    pub fn get_values(&self, label_index: usize) -> &[u64] {
        &self.values[label_index * self.roles.len()..][..self.roles.len()]
    }

    pub fn get_counters(&self, label_index: usize) -> impl Iterator<Item = u64> {
        let numbers = self.roles.iter().zip(self.get_values(label_index));
        numbers.filter(|(role, _)| **role == NumberRole::Counter).map(|(_, value)| *value)
    }

    /// One for each counter: its key, or else `number`, `number_2` and so on.
    pub fn list_field_names(&self, template: &str) -> Vec<String> {
        let numbers = template.split(PLACEHOLDER).zip(&self.roles);
        let mut unkeyed_count = 0;
        let name_field = |(prefix, _)| {
            if let Some((_, field)) = find_key(prefix) {
                return field.into();
            }
            unkeyed_count += 1;
            if unkeyed_count == 1 { "number".into() } else { format!("number_{unkeyed_count}") }
        };
        numbers.filter(|(_, role)| **role == NumberRole::Counter).map(name_field).collect()
    }

    /// A counter becomes `#`, or is removed if it has a key or ends the label.
    pub fn format_label(&self, template: &str, label_index: usize) -> String {
        let (mut text, mut counter_start) = (String::new(), None);
        let first_number = label_index * self.roles.len();
        for (index, literal) in template.split(PLACEHOLDER).enumerate() {
            text.push_str(literal);
            match (self.roles.get(index), find_key(literal)) {
                (None, _) => {}
                (Some(NumberRole::Counter), Some((key, _))) => {
                    text.truncate(text.len() - key.len())
                }
                (Some(NumberRole::Counter), None) => {
                    counter_start = Some(text.len());
                    text.push('#');
                }
                (Some(_), _) => {
                    let value = self.values[first_number + index];
                    let width = self.digit_counts[first_number + index].into();
                    let _ = write!(text, "{value:0width$}");
                }
            }
        }
        let stem_length = text.trim_end_matches(SEPARATORS).len();
        if stem_length > 0 && counter_start.is_some_and(|start| start + 1 == text.len()) {
            text.truncate(stem_length);
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Category;

    fn fold_labels(texts: &[String]) -> Vec<String> {
        let mut groups = LabelGroups::default();
        for (id, text) in (0..).zip(texts) {
            let name = Name { backend: "".into(), category: Category::Range, text: text.clone() };
            groups.add_label(LabelId { id, kind: 1 }, name);
        }
        let mut folded = vec![String::new(); texts.len()];
        for (template, group) in groups.classify_numbers() {
            for (index, label) in group.labels.iter().enumerate() {
                folded[label.id as usize] = group.format_label(&template.text, index);
            }
        }
        folded
    }

    #[test]
    fn labels_without_counters_are_unchanged() {
        let pieces = ["0", "00", "7", "18446744073709551616", " ", "#", "a", "核", ", ", "\0", "٣"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut make_text =
                || (0..random.usize(..6)).filter_map(|_| random.choice(pieces)).collect();
            let texts: Vec<String> = (0..50).map(|_| make_text()).collect();
            assert_eq!(fold_labels(&texts), texts);
        }
    }

    #[test]
    fn counters_are_removed_from_names() {
        for (pattern, expected) in [
            ("step N", "step"),
            ("stepN", "step"),
            ("ProfilerStep#N", "ProfilerStep"),
            ("N", "#"),
            ("step N/1000 conv2d", "step #/1000 conv2d"),
            ("aten::add, seq = 0, op_id = N", "aten::add"),
            (
                "aten::mm, op_id = N, sizes = [[2, 3], []], input_op_ids = [(N,0), (0,-1)]",
                "aten::mm, sizes = [[2, 3], []]",
            ),
        ] {
            let texts = Vec::from_iter((0..300).map(|it| pattern.replace('N', &it.to_string())));
            assert_eq!(fold_labels(&texts), vec![expected; 300]);
        }
    }
}
