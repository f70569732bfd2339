//! Seeded property tests of the record encoding.

use std::cell::RefCell;

use fastrand::Rng;
use prof_spool::events::{
    Decoder, Encoder, List, MAX_COUNTERS, MAX_DEPTH, MAX_VALUES, Output, Record, Times,
};

const CHUNK_BYTES: usize = 8000;

struct Memory<'a>(&'a RefCell<Vec<u8>>);

impl Output for Memory<'_> {
    fn room(&self) -> usize {
        CHUNK_BYTES - self.0.borrow().len()
    }

    fn append(&mut self, write: impl FnOnce(&mut [u8]) -> usize) {
        let mut free = vec![0; self.room()];
        let len = write(&mut free);
        self.0.borrow_mut().extend(&free[..len]);
    }
}

/// Of every magnitude.
fn number(random: &mut Rng) -> u64 {
    random.u64(..) >> random.u32(..64)
}

/// A record without its list, and the list.
type Read = (Record<'static>, Vec<u64>);

fn read(serial: u64, bytes: &[u8]) -> Vec<Read> {
    let split = |mut record: Record<'static>| match &mut record {
        Record::Start { thread_name: values }
        | Record::Counters { values, .. }
        | Record::BeginRange { values, .. }
        | Record::Mark { values, .. } => {
            let values = std::mem::take(values).to_vec();
            (record, values)
        }
        _ => (record, Vec::new()),
    };
    Decoder::new(serial, bytes.to_vec().leak()).map(split).collect()
}

/// Writes random records until the chunk is full, and gives what must be read back.
fn fill(encoder: &mut Encoder<Memory>, random: &mut Rng, ticks: &mut u64) -> Vec<Read> {
    let (mut expected, none) = (Vec::new(), List::default());
    while encoder.has_room() || encoder.depth() > 0 {
        *ticks += number(random) >> 16;
        let (ticks, name, work, status) =
            (*ticks, number(random) as u32, number(random), number(random) as i32);
        let values: Vec<u64> = (0..random.usize(..=MAX_VALUES)).map(|_| number(random)).collect();
        match if encoder.has_room() { random.u8(..8) } else { 1 } {
            0 if encoder.depth() < MAX_DEPTH => {
                expected.push((
                    Record::Enter {
                        name,
                        ticks,
                        correlation: encoder.enter(name, ticks),
                        has_work: false,
                    },
                    Vec::new(),
                ));
            }
            1 if encoder.depth() > 0 => {
                encoder.leave(status, ticks);
                expected.push((Record::Leave { ticks, status }, Vec::new()));
            }
            2 => {
                let [queued, submitted, start, end] = [(); 4].map(|()| number(random));
                let times = if random.bool() {
                    Times { queued, submitted, start, end }
                } else {
                    Times { start, end, ..Times::default() }
                };
                encoder.complete(work, times);
                expected.push((Record::Complete { work, times }, Vec::new()));
            }
            3 => {
                encoder.complete_untimed(work, status);
                expected.push((Record::CompleteUntimed { work, status }, Vec::new()));
            }
            4 => {
                let work = encoder.begin_range(name, &values, ticks);
                expected.push((Record::BeginRange { work, name, ticks, values: none }, values));
            }
            5 => {
                let count = random.choice([0, 3, MAX_COUNTERS]).unwrap();
                let values: Vec<u64> = (0..count).map(|_| random.u64(..)).collect();
                encoder.counters(work, name, &values);
                expected.push((Record::Counters { work, kind: name, values: none }, values));
            }
            6 => {
                encoder.end_range(work, ticks);
                expected.push((Record::EndRange { work, ticks }, Vec::new()));
            }
            _ => {
                encoder.mark(name, &values, ticks);
                expected.push((Record::Mark { name, ticks, values: none }, values));
            }
        }
    }
    expected
}

#[test]
fn what_is_written_is_read_back_and_any_prefix_gives_a_prefix() {
    for seed in 0..300 {
        let (mut random, chunk, mut encoder, mut ticks) =
            (Rng::with_seed(seed), RefCell::default(), Encoder::new(), 5);
        encoder.start(Memory(&chunk), seed + 1, ticks, b"main");
        let expected = [
            vec![(Record::Start { thread_name: List::default() }, b"main".map(u64::from).into())],
            fill(&mut encoder, &mut random, &mut ticks),
        ]
        .concat();
        let bytes = chunk.borrow();
        assert_eq!(read(seed + 1, &bytes), expected, "seed {seed}");
        let part = read(seed + 1, &bytes[..random.usize(..bytes.len())]);
        assert!(part.len() < expected.len() && expected.starts_with(&part), "seed {seed}");
    }
}

#[test]
fn a_repeated_launch_takes_one_byte_and_an_open_call_moves_to_the_next_chunk() {
    let (chunks, mut encoder) = ([RefCell::default(), RefCell::default()], Encoder::new());
    encoder.start(Memory(&chunks[0]), 1, 100, b"");
    let correlation = encoder.enter(7, 110);
    let sizes = [(); 2].map(|()| {
        encoder.submit(3, 1, correlation, &[64, 1], || unreachable!("it is the open call's"));
        chunks[0].borrow().len()
    });
    assert_eq!(sizes[1] - sizes[0], 1);
    encoder.start(Memory(&chunks[1]), 9, 500, b"");
    let restated = read(9, &chunks[1].borrow())[1].0;
    assert_eq!(restated, Record::Enter { name: 7, ticks: 110, correlation, has_work: true });
}

#[test]
fn any_bytes_end_in_a_bounded_number_of_records() {
    let mut random = Rng::with_seed(1);
    for _ in 0..20_000 {
        let top = random.choice([20, 70, 255]).unwrap();
        let bytes: Vec<u8> = (0..random.usize(..60)).map(|_| random.u8(..=top)).collect();
        assert!(Decoder::new(random.u64(..), &bytes).count() <= bytes.len());
    }
}
