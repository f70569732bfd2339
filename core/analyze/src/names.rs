//! Makes users' text safe to print, and long C++ names fit a column.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Whether a terminal would obey `character`, or reorder a line for it.
pub fn is_terminal_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes the characters of [`is_terminal_control`].
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if is_terminal_control(character) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// The first few, and a count of the rest.
pub fn listed(mut names: impl ExactSizeIterator<Item = String>) -> String {
    let first = Vec::from_iter(names.by_ref().take(5)).join(", ");
    match names.len() {
        0 => first,
        rest => format!("{first} and {rest} more"),
    }
}

pub fn width(text: &str) -> usize {
    text.width()
}

/// Printable and at most `columns` wide. Gives up the least telling parts of a name first.
pub fn shortened(name: &str, columns: usize) -> String {
    let steps: [&dyn Fn(&str) -> String; 5] = [
        &without_signature,
        &without_namespaces,
        &|name| nested_at_most(name, 3),
        &|name| nested_at_most(name, 2),
        &|name| nested_at_most(name, 1),
    ];
    let mut name = printable(name);
    for step in steps {
        if name.width() <= columns {
            return name;
        }
        name = step(&name);
    }
    cut(&name, columns)
}

fn without_signature(name: &str) -> String {
    let name = name.strip_prefix("void ").unwrap_or(name);
    let mut depth = 0;
    let closes_the_list = |character| {
        depth += i32::from(character == ')') - i32::from(character == '(');
        depth == 0
    };
    match name.rfind(closes_the_list) {
        // A space before it makes it a remark in a label, not a list of parameters.
        Some(open @ 1..) if name.ends_with(')') && !name[..open].ends_with(' ') => &name[..open],
        _ => name,
    }
    .into()
}

fn without_namespaces(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    let mut parts: Vec<&str> = name.split("::").collect();
    let last = parts.pop().unwrap_or_default();
    let mut short = String::new();
    for part in parts {
        let rest = part.trim_end_matches(|it: char| it.is_alphanumeric() || it == '_');
        short.extend([rest, if rest.len() == part.len() { "::" } else { "" }]);
    }
    short + last
}

fn nested_at_most(name: &str, limit: usize) -> String {
    let (mut short, mut depth) = (String::new(), 0usize);
    for character in name.chars() {
        depth = depth.saturating_sub(usize::from(character == '>'));
        if depth <= limit {
            short.push(character);
        }
        depth += usize::from(character == '<');
        if character == '<' && depth == limit + 1 {
            short.push('…');
        }
    }
    short
}

/// Printable and at most `columns` wide. Keeps the end too, where generated names often differ.
pub fn cut(text: &str, columns: usize) -> String {
    fn within(characters: impl Iterator<Item = char>, mut room: usize) -> Vec<char> {
        let fits = |character: &char| {
            let left = room.checked_sub(character.width().unwrap_or(0).max(1));
            left.inspect(|left| room = *left).is_some()
        };
        characters.take_while(fits).collect()
    }
    let text = printable(text);
    if text.width() <= columns {
        return text;
    }
    let tail = if text.contains('<') { 0 } else { columns / 4 };
    let head = within(text.chars(), columns.saturating_sub(tail + 1));
    head.into_iter()
        .chain(['…'])
        .chain(within(text.chars().rev(), tail).into_iter().rev())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_keeps_its_most_telling_parts() {
        let name = "void at::native::(anonymous namespace)::elementwise<4, at::native::Add<float>, \
                    std::array<char*, 3ul> >(int, at::native::Add<float>, std::array<char*, 3ul>)";
        assert_eq!(shortened(name, 500), name);
        assert_eq!(shortened(name, 50), "elementwise<4, Add<float>, array<char*, 3ul> >");
        assert_eq!(shortened(name, 36), "elementwise<4, Add<…>, array<…> >");
        assert_eq!(shortened(name, 20), "elementwise<4, Add<…");
    }

    #[test]
    fn any_text_fits_and_is_harmless() {
        let pieces = ["<", ">", "(", ")", "::", "a", " ", "核", "\x1b[2J", "\n", "\u{202e}", "é"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let name: String =
                (0..random.usize(..40)).filter_map(|_| random.choice(pieces)).collect();
            let columns = random.usize(1..40);
            let short = shortened(&name, columns);
            assert!(short.width() <= columns && short == printable(&short), "{name:?}: {short:?}");
        }
    }
}
