//! A column for each counter, and the map `counters`. Their values rarely repeat, so they are kept by
//! row and not in templates.

use std::collections::BTreeSet;
use std::sync::Arc;

use parquet::data_type::{ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterPropertiesBuilder;
use parquet::file::writer::SerializedRowGroupWriter;
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::{ColumnPath, Type};
use prof_analyze::Job;
use prof_capture::{Fields, Shape, Value};
use rustc_hash::FxHashMap;

use crate::Output;

pub const MAP: &str = "counters";
/// The definition level of an entry of the map. A row with no map has 0.
const ENTRY: i16 = 2;

/// Names and shapes, in the order of their columns.
pub fn all(job: &Job) -> Vec<(String, Shape)> {
    let all = job.sources.iter().flat_map(|source| source.capture.catalog.counters());
    let all = all.filter(|(_, shape)| matches!(shape, Shape::Number | Shape::Real));
    BTreeSet::from_iter(all).into_iter().map(|(name, shape)| (name.into(), shape)).collect()
}

pub fn map_schema() -> Result<Arc<Type>, ParquetError> {
    let entries =
        "repeated group key_value { required binary key (STRING); required double value; }";
    let message = format!("message m {{ optional group {MAP} (MAP) {{ {entries} }} }}");
    Ok(parse_message_type(&message)?.get_fields()[0].clone())
}

pub fn with_map_encodings(properties: WriterPropertiesBuilder) -> WriterPropertiesBuilder {
    let path = |leaf| ColumnPath::new([MAP, "key_value", leaf].map(Into::into).into());
    properties.set_column_dictionary_enabled(path("key"), true)
}

/// Finds the columns of each layout once.
pub struct Places<'a> {
    all: &'a [(String, Shape)],
    known: FxHashMap<(usize, usize), Vec<[Option<u32>; 2]>>,
}

impl<'a> Places<'a> {
    pub fn new(all: &'a [(String, Shape)]) -> Self {
        Self { all, known: FxHashMap::default() }
    }

    /// For each field, its column as a count and as a real.
    fn of(&mut self, counters: Fields) -> &[[Option<u32>; 2]] {
        let place =
            |name, shape| self.all.binary_search_by_key(&(name, shape), |it| (&*it.0, it.1));
        let both = |(name, _)| {
            [Shape::Number, Shape::Real].map(|it| place(name, it).ok().map(|it| it as u32))
        };
        let (layout, values) = counters.identity();
        self.known
            .entry((layout, values.len()))
            .or_insert_with(|| counters.declared().map(both).collect())
    }
}

/// Those of one row group.
#[derive(Default)]
pub struct Values {
    /// A column, and a count or the bits of a real.
    pub entries: Vec<(u32, u64)>,
    /// Where each row's entries end.
    ends: Vec<u32>,
}

fn column<T: DataType>(
    group: &mut SerializedRowGroupWriter<Output>,
    values: &[T::T],
    definitions: &[i16],
    repetitions: Option<&[i16]>,
) -> Result<(), ParquetError> {
    let Some(mut column) = group.next_column()? else { return Ok(()) };
    column.typed::<T>().write_batch(values, Some(definitions), repetitions)?;
    column.close()
}

impl Values {
    #[inline]
    pub fn add_row(&mut self, places: &mut Places, counters: Fields) {
        if !counters.is_empty() {
            for ([count, real], (_, value)) in places.of(counters).iter().zip(counters.declared()) {
                self.entries.extend(match value {
                    Some(Value::Number(number)) => count.zip(Some(number)),
                    Some(Value::Real(number)) => real.zip(Some(number.to_bits())),
                    _ => None,
                });
            }
        }
        self.ends.push(self.entries.len() as u32);
    }

    /// `order` has the rows' places in the order of the file.
    pub fn write(
        &mut self,
        group: &mut SerializedRowGroupWriter<Output>,
        all: &[(String, Shape)],
        order: &[u32],
    ) -> Result<(), ParquetError> {
        let names = Vec::from_iter(all.iter().map(|(name, _)| ByteArray::from(&**name)));
        let (mut columns, mut keys, mut reals) =
            (vec![Vec::new(); all.len()], Vec::new(), Vec::new());
        let (mut definitions, mut repetitions) = (Vec::new(), Vec::new());
        for (row, &place) in order.iter().enumerate() {
            let start = place.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
            let entries = &self.entries[start as usize..self.ends[place as usize] as usize];
            definitions.push(if entries.is_empty() { 0 } else { ENTRY });
            repetitions.push(0);
            for &(place, bits) in entries {
                let place = place as usize;
                // A plugin may have used one name twice.
                if columns[place].last().is_none_or(|&(last, _)| last != row) {
                    columns[place].push((row, bits));
                    keys.push(names[place].clone());
                    reals.push(if all[place].1 == Shape::Real {
                        f64::from_bits(bits)
                    } else {
                        bits as f64
                    });
                    if entries[0].0 as usize != place {
                        definitions.push(ENTRY);
                        repetitions.push(1);
                    }
                }
            }
        }
        for (cells, (_, shape)) in columns.into_iter().zip(all) {
            let (mut levels, bits) = (vec![0; order.len()], cells.iter().map(|cell| cell.1));
            cells.iter().for_each(|cell| levels[cell.0] = 1);
            match shape {
                Shape::Real => column::<DoubleType>(
                    group,
                    &Vec::from_iter(bits.map(f64::from_bits)),
                    &levels,
                    None,
                ),
                _ => column::<Int64Type>(
                    group,
                    &Vec::from_iter(bits.map(|it| it as i64)),
                    &levels,
                    None,
                ),
            }?;
        }
        column::<ByteArrayType>(group, &keys, &definitions, Some(&repetitions))?;
        self.entries.clear();
        self.ends.clear();
        column::<DoubleType>(group, &reals, &definitions, Some(&repetitions))
    }
}
