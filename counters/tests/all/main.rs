mod definitions;
mod files;
mod metrics;
mod planning;

use std::sync::LazyLock;

use prof_abi::{Compute, Pass};
use prof_counters::{Catalogue, Request};

static BUILT_IN: LazyLock<Catalogue> = LazyLock::new(Catalogue::built_in);

fn gpu(place: usize, real_target: &str, target: &str) -> Compute {
    let (real_target, target) = (real_target.into(), target.into());
    Compute { real_target, target, visible_as: Some(place), ..Compute::default() }
}

fn passes(catalogue: &Catalogue, target: &str, names: &str) -> Result<Vec<Pass>, String> {
    let requests = Request::list(names).unwrap();
    let planned = prof_counters::plan(catalogue, &requests, &[gpu(0, target, target)]);
    Ok(planned.map_err(|error| format!("{error:#}"))?.plan.targets.remove(target).unwrap())
}

fn asked(pass: &Pass) -> Vec<&str> {
    let asked = pass.readings.iter().filter(|reading| reading.is_asked_for);
    asked.map(|reading| reading.name.as_str()).collect()
}

/// A few random edits, made of the text's own pieces and of signs that mean something to a parser.
fn mutate(text: &str, random: &mut fastrand::Rng) -> String {
    const PIECES: [&str; 16] = [
        "[",
        "]",
        "(",
        ")",
        "{",
        "\"",
        ":",
        "-",
        ",",
        "\n",
        "é",
        "0",
        "18446744073709551615",
        "*",
        "_max",
        "&a ",
    ];
    let mut characters: Vec<char> = text.chars().collect();
    for _ in 0..random.usize(1..5) {
        let start = random.usize(..=characters.len());
        let end = characters.len().min(start + random.usize(..12));
        let piece: Vec<char> = match random.u8(..3) {
            0 => Vec::new(),
            1 => characters[start..end].repeat(3),
            _ => PIECES[random.usize(..PIECES.len())].chars().collect(),
        };
        characters.splice(start..if random.bool() { start } else { end }, piece);
    }
    characters.into_iter().collect()
}
