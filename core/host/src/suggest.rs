//! "Did you mean ...?"

/// The end of a message about an unknown `word`: the nearest choice, or else all of them.
pub fn suggestion<'a>(word: &str, choices: impl IntoIterator<Item = &'a str>) -> String {
    let choices: Vec<&str> = choices.into_iter().collect();
    let scored = choices
        .iter()
        .map(|choice| (strsim::jaro_winkler(&word.to_lowercase(), &choice.to_lowercase()), choice));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, nearest)) if score > 0.8 => format!("did you mean `{nearest}`?"),
        Some(_) => format!("the choices are {}", choices.join(", ")),
        None => "there are none".into(),
    }
}
