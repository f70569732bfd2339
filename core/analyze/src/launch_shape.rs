//! The sizes that a kernel is launched with.

use std::fmt;
use std::ops::Range;

use prof_capture::{Event, Fields};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

const VALUE_COUNT: usize = 11;
/// The event's fields that make up a shape, and the indices of their values in it.
const FIELDS: [(&str, Range<usize>); 5] = [
    ("grid", 0..3),
    ("groups", 3..6),
    ("workgroup", 6..9),
    ("vertices", 9..10),
    ("instances", 10..11),
];

/// The default is that of an event with none of the fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LaunchShape([u64; VALUE_COUNT]);

/// Reads the shapes of events with one layout, without comparing field names.
#[derive(Clone, Copy)]
pub struct ShapeReader {
    /// For each value of a shape, its index among the event's values, or `u8::MAX`.
    indices: [u8; VALUE_COUNT],
}

impl ShapeReader {
    pub fn new(fields: Fields) -> Self {
        let mut indices = [u8::MAX; VALUE_COUNT];
        for (name, range) in FIELDS {
            for (index, source) in range.zip(fields.locate(name).unwrap_or_default()) {
                indices[index] = source.try_into().unwrap_or(u8::MAX);
            }
        }
        Self { indices }
    }

    #[inline]
    pub fn read_shape(&self, values: &[u64]) -> LaunchShape {
        LaunchShape(self.indices.map(|index| values.get(usize::from(index)).copied().unwrap_or(0)))
    }
}

impl LaunchShape {
    pub fn from_event(event: &Event) -> Self {
        ShapeReader::new(event.fields).read_shape(event.fields.identity().1)
    }

    /// The fields that are set, without their unused dimensions.
    fn list_fields(&self) -> impl Iterator<Item = (&'static str, &[u64])> {
        FIELDS.into_iter().filter_map(|(name, range)| {
            let values = &self.0[range];
            Some((name, &values[..=values.iter().rposition(|&value| value != 0)?]))
        })
    }
}

/// `grid 4096x2, workgroup 64`.
impl fmt::Display for LaunchShape {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let format_field = |(name, values): (&str, &[u64])| {
            let shown = &values[..=values.iter().rposition(|&value| value != 1).unwrap_or(0)];
            format!("{name} {}", Vec::from_iter(shown.iter().map(u64::to_string)).join("x"))
        };
        let text = Vec::from_iter(self.list_fields().map(format_field)).join(", ");
        formatter.write_str(if text.is_empty() { "other" } else { &text })
    }
}

/// The fields as in the exports, and `shape`, which is the text.
impl Serialize for LaunchShape {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("shape", &self.to_string())?;
        for (name, values) in self.list_fields() {
            match name {
                "vertices" | "instances" => map.serialize_entry(name, &values[0])?,
                _ => map.serialize_entry(name, values)?,
            }
        }
        map.end()
    }
}
