//! How counters are spelt.

use prof_abi::Reduction;

const SUFFIXES: [(&str, Reduction); 4] = [
    ("_sum", Reduction::Sum),
    ("_avr", Reduction::Mean),
    ("_max", Reduction::Max),
    ("_min", Reduction::Min),
];

/// The same for every spelling of one name: `FETCH_SIZE` and `FetchSize`, or `TCC_EA0_RDREQ` and
/// `TCC_EA_RDREQ`, which AMD renamed between chips.
pub fn key(name: &str) -> String {
    name.to_ascii_lowercase()
        .replace("tcc_ea0_", "tcc_ea_")
        .replace("_perf_sel_", "_")
        .replace('_', "")
}

/// Takes `[3]` or a suffix such as `_max` off a name.
pub fn split(name: &str) -> Option<(&str, Reduction)> {
    if let Some((base, instance)) = name.strip_suffix(']').and_then(|name| name.split_once('[')) {
        return Some((base, Reduction::Instance(instance.parse().ok()?)));
    }
    let (base, end) = name.split_at(name.rfind('_')?);
    let (_, reduction) = SUFFIXES.iter().find(|(suffix, _)| suffix.eq_ignore_ascii_case(end))?;
    Some((base, *reduction))
}

pub fn join(base: &str, reduction: Reduction) -> String {
    match reduction {
        Reduction::Instance(instance) => format!("{base}[{instance}]"),
        _ => {
            let suffix = SUFFIXES.iter().find(|(_, known)| *known == reduction);
            format!("{base}{}", suffix.map_or("", |(suffix, _)| suffix))
        }
    }
}

/// Up to five of `choices` that look like `name`, the nearest first.
pub fn nearest<'a>(name: &str, choices: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let wanted = key(split(name).map_or(name, |(base, _)| base));
    let likeness = |choice: &str| {
        let choice = key(choice);
        let part = if wanted.len() > 2 && choice.contains(&wanted) { 0.5 } else { 0.0 };
        strsim::normalized_damerau_levenshtein(&wanted, &choice).max(part)
    };
    let mut scored: Vec<_> = choices.map(|choice| (likeness(choice), choice)).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    let least = scored.first().map_or(0.0, |best| best.0 - 0.15).max(0.5);
    scored.into_iter().take(5).filter(|(score, _)| *score >= least).map(|(_, name)| name).collect()
}
