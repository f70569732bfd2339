//! Bandwidth by direction and size.

use prof_capture::Event;
use serde::Serialize;

use crate::units::share;

/// Each class of size ends where the next begins.
const SIZE_CLASSES: [u64; 5] = [0, 4 << 10, 64 << 10, 1 << 20, 16 << 20];

#[derive(Clone, Debug, Default, Serialize)]
pub struct Bandwidth {
    pub direction: String,
    /// The copies are at least this large, and smaller than `below_bytes`.
    pub from_bytes: u64,
    pub below_bytes: Option<u64>,
    pub count: u64,
    pub bytes: u64,
    pub total_ns: u64,
    /// `None` for mapping, which need not move the bytes that it names.
    pub bytes_per_second: Option<f64>,
}

#[derive(Clone, Copy)]
pub struct Transfer<'a> {
    pub direction: &'a str,
    pub bytes: u64,
}

impl<'a> Transfer<'a> {
    pub fn of(copy: &Event<'a>) -> Option<Self> {
        let direction = copy.fields.text("direction").unwrap_or("unknown");
        Some(Self { direction, bytes: copy.fields.number("bytes")? })
    }

    pub fn crosses_the_bus(self) -> bool {
        matches!(self.direction, "host-to-device" | "device-to-host")
    }
}

#[derive(Default)]
pub struct Transfers(Vec<Bandwidth>);

impl Transfers {
    pub fn add(&mut self, Transfer { direction, bytes }: Transfer, ns: u64) {
        let class = SIZE_CLASSES.partition_point(|&from| from <= bytes) - 1;
        let from_bytes = SIZE_CLASSES[class];
        let is_its = |row: &Bandwidth| row.from_bytes == from_bytes && row.direction == direction;
        let index = self.0.iter().position(is_its).unwrap_or_else(|| {
            let (direction, below_bytes) = (direction.into(), SIZE_CLASSES.get(class + 1).copied());
            self.0.push(Bandwidth { direction, from_bytes, below_bytes, ..Bandwidth::default() });
            self.0.len() - 1
        });
        let row = &mut self.0[index];
        row.count += 1;
        row.bytes = row.bytes.saturating_add(bytes);
        row.total_ns = row.total_ns.saturating_add(ns);
    }

    pub fn finish(mut self) -> Vec<Bandwidth> {
        for row in &mut self.0 {
            let has_rate = row.total_ns > 0 && !matches!(&*row.direction, "map" | "unmap");
            row.bytes_per_second = has_rate.then(|| share(row.bytes, row.total_ns) * 1e9);
        }
        self.0.sort_by_key(|row| (row.direction.clone(), row.from_bytes));
        self.0
    }
}
