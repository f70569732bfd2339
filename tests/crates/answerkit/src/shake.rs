//! For tests that feed the readers damaged input.

use std::io;

use prof_analyze::diff::{Diff, Run};
use prof_analyze::{Job, Report};
use prof_capture::Capture;
use prof_export::{Output, chrome, csv, html, jsonl, pal_csv, parquet, perfetto};

/// The rounds of a seeded test: `quick`, or `PROF_TEST_SHAKES` for a longer shake.
pub fn shakes(quick: u64) -> u64 {
    std::env::var("PROF_TEST_SHAKES").map_or(quick, |rounds| rounds.parse().unwrap())
}

/// Makes the report, a diff and every export, and throws the exports away.
pub fn answer_everything(captures: Vec<Capture>) -> Report {
    let (job, nowhere) = (Job::new(captures), || Box::new(io::sink()) as Output);
    let report = Report::new(&job).unwrap();
    let runs = [Run::new(&job).unwrap()];
    serde_json::to_writer(io::sink(), &Diff::new(&runs, &runs)).unwrap();
    for write in
        [chrome::write, html::write, jsonl::write, pal_csv::write, parquet::write, perfetto::write]
    {
        write(&job, nowhere()).unwrap();
    }
    csv::write(&job, &mut |_| Ok(nowhere())).unwrap();
    report
}

/// A whole capture with some blocks edited, and their checksums repaired so that the edits reach the
/// decoders. It follows `docs/capture-format.md`.
pub fn mutated(capture: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    const HEADER: usize = 56;
    let (preamble, mut rest) = capture.split_at(12);
    let mut blocks = Vec::new();
    while let Some(header) = rest.split_off(..HEADER) {
        let len = u32::from_le_bytes(header.as_chunks().0[11]) as usize;
        blocks.push((header.to_vec(), rest.split_off(..len).unwrap().to_vec()));
    }
    let largest = [[0xff; 9].as_slice(), &[1]].concat();
    let extremes: [&[u8]; 6] =
        [&largest, &largest[1..], &largest[5..], &[0], &[0xff; 8], b"9999999999"];
    for _ in 0..1 << random.u32(..5) {
        let (chosen, other) = (random.usize(..blocks.len()), random.usize(..blocks.len()));
        let (header, payload) = &mut blocks[chosen];
        let at = random.usize(..=payload.len());
        let span = at..payload.len().min(at + random.usize(..4));
        match random.u8(..12) {
            0 => header[random.usize(4..44)] = random.u8(..),
            1 => {
                header[8 * random.usize(1..5)..][..8].fill(random.choice([0, 0x7f, 0xff]).unwrap())
            }
            2 => blocks.push(blocks[other].clone()),
            3 => payload.truncate(at),
            4..7 => _ = payload.splice(span, random.choice(extremes).unwrap().to_vec()),
            7 => _ = payload.splice(span, payload[random.usize(..=at)..at].to_vec()),
            8 => payload[span].fill_with(|| random.u8(..)),
            _ => payload[span].fill_with(|| random.u8(..20)),
        }
    }
    let mut bytes = preamble.to_vec();
    for (mut header, payload) in blocks {
        header.truncate(44);
        header.extend(
            [payload.len() as u32, crc32fast::hash(&payload)].map(u32::to_le_bytes).as_flattened(),
        );
        header.extend(crc32fast::hash(&header).to_le_bytes());
        bytes.extend([header, payload].concat());
    }
    bytes
}
