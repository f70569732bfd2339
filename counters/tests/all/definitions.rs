use prof_counters::Catalogue;

use crate::metrics::value;
use crate::{BUILT_IN, asked, mutate, passes};

const OWN: &str = r#"
[blocks]
GUS = { gfx11 = 1 }

[counters]
GUS_A = { event = 1, unit = "cycles" }
Other = { block = "gus", event = { gfx11 = 2, gfx1101 = 3 } }
SQ_WAVES.event.gfx1101 = 77

[metrics]
Both = { formula = "max(GUS_A, Other[1]) / cu_num" }
PerWave = { formula.gfx9 = "(SQ_INSTS_VALU + SQ_INSTS_SALU) / Wavefronts", meaning = "ALU work" }

[groups]
mine = ["GUS_A", "PerWave"]
"#;

fn with(text: &str) -> Result<Catalogue, String> {
    let mut catalogue = BUILT_IN.clone();
    let added = catalogue.add(text).and_then(|()| catalogue.chip("gfx90a").map(drop));
    added.map(|()| catalogue).map_err(|error| format!("{error:#}"))
}

#[test]
fn a_file_adds_to_the_catalogue_and_overrides_only_the_targets_that_it_names() {
    let own = with(OWN).unwrap();
    let number = |target, name| passes(&own, target, name).unwrap()[0].events[0].number;
    assert_eq!([number("gfx1100", "other"), number("gfx1101", "other")], [2, 3]);
    assert_eq!([number("gfx1100", "SQ_WAVES"), number("gfx1101", "Wavefronts")], [4, 77]);
    assert_eq!(own.describe("sq_waves[2]").unwrap().unit, "waves");
    assert_eq!(asked(&passes(&own, "gfx1100", "MINE").unwrap()[0]), ["GUS_A"]);
    assert_eq!(passes(&own, "gfx1100", "GUS_A Other").unwrap().len(), 2);
    let counts = [("SQ_INSTS_VALU", 8.0), ("SQ_INSTS_SALU", 4.0), ("SQ_WAVES", 3.0)];
    assert_eq!(value(&own, "gfx942", "per_wave", &counts), 4.0);
    let error = passes(&own, "gfx1100", "Both").unwrap_err();
    assert!(error.contains("Both needs 2 GUS counters, and gfx1100 counts 1 at once"), "{error}");
}

#[test]
fn formulas_follow_the_rules_of_arithmetic() {
    for (formula, expected) in [
        ("1 + 2 * 3", 7.0),
        ("8 - 2 - 1", 5.0),
        ("8/2/2", 2.0),
        ("-(1 + 2) * -2", 6.0),
        ("25e-1-.5", 2.0),
        ("MIN(SE_NUM, max(2, 3) * 4)", 8.0),
    ] {
        let own = with(&format!("metrics.M.formula = '{formula}'")).unwrap();
        assert_eq!(value(&own, "gfx90a", "M", &[]), expected, "{formula}");
    }
}

#[test]
fn bad_definitions_name_the_cause() {
    let metric = |formula: &str| format!("metrics.M.formula = '{formula}'\n");
    let chain = |body: fn(u32) -> String| -> String {
        let step = |n: u32| format!("metrics.M{n}.formula = '{}'\n", body(n + 1));
        (100..190).map(step).collect::<String>() + "metrics.M190.formula = '1'"
    };
    let doubling: String =
        (10..60).map(|n| format!("metrics.M{}.formula = 'M{n} + M{n}'\n", n + 1)).collect();
    for (text, expected) in [
        (
            metric("SQ_WAVS"),
            "M: no counter or metric is called `SQ_WAVS`. The nearest names: SQ_WAVES",
        ),
        (metric("1 +"), "expected a number or a name at the end"),
        (metric("(1"), "expected `)`"),
        (metric("1 2"), "expected an operator at `2`"),
        (metric("1e999"), "not a number"),
        (metric("reduce(SQ_WAVES, sum)"), "_sum"),
        (metric("M + 1"), "M is defined by itself"),
        (metric("FetchSize[1]"), "only raw counters"),
        (metric(&"(".repeat(100_000)), "brackets deep"),
        (metric(&("1+".repeat(100_000) + "1")), "operations deep"),
        (chain(|next| format!("M{next}")), "more than 16 deep"),
        (doubling + "metrics.M10.formula = '1'", "more than 500 terms"),
        ((0..2049).map(|n| format!("counters.SQ_{n}.event = 1\n")).collect(), "more than 2048"),
        ("counters.XY_A.event = 1".into(), "there is no block XY"),
        ("counters.SQ_A.event.mi200 = 1".into(), "`mi200` is not a target"),
        ("counters.SQ_A.formula = '1'".into(), "needs an `event`"),
        ("counters.SQ_A.evnt = 1".into(), "unknown field `evnt`"),
        ("metrics.'a b'.formula = '1'".into(), "a name starts with"),
        ("metrics.M = { formula = '1', aliases = ['FetchSize'] }".into(), "already stands for"),
        (r#"metrics.M = { formula = '1', unit = "\u001b[2J" }"#.into(), "control characters"),
        ("groups.g = ['SQ_WAVS']".into(), "group g: no counter"),
    ] {
        let error = with(&text).err().unwrap();
        assert!(error.contains(expected), "{error:.300}");
    }
}

#[test]
fn damaged_definitions_are_used_or_refused() {
    let mut random = fastrand::Rng::with_seed(6);
    let is_used = |_: &u32| {
        with(&mutate(OWN, &mut random)).is_ok_and(|own| passes(&own, "gfx1101", "mine").is_ok())
    };
    assert!((1..300).contains(&(0..300).filter(is_used).count()));
}
