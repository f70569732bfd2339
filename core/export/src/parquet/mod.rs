//! One Parquet row an event.
//!
//! Within a row group, events that differ only in their times are put together. Every column but
//! the times is then a few runs of one value, which cost almost nothing to write or to store.

mod counters;
mod runs;

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use parquet::basic::{Encoding, LogicalType, Repetition, Type as Physical};
use parquet::data_type::Int64Type;
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;
use prof_analyze::{Batches, Job, Worker};
use prof_capture::{Event, Shape, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::attributes::{self, Attribute, CHANGING, STANDARD, changing, field_name};
use crate::memo::Memo;
use crate::{Error, Exported, Output};
use runs::Dictionary;

const GROUP_ROWS: usize = 1 << 17;
const AXES: [&str; 3] = ["x", "y", "z"];

/// The columns of templates. Those of [`CHANGING`] follow, and then the counters'.
#[derive(Default)]
struct Columns {
    all: Vec<(String, Shape)>,
    /// From an attribute's name and shape to its first column.
    indices: FxHashMap<String, [Option<usize>; 5]>,
    counters: Vec<(String, Shape)>,
    /// In lower case, as SQL compares them.
    taken: FxHashSet<String>,
    /// The value of the column `filters`.
    filters: Option<String>,
}

impl Columns {
    fn new(job: &Job, counters: &[(String, Shape)]) -> Self {
        let taken = CHANGING.into_iter().chain([counters::MAP]).map(Into::into).collect();
        let mut columns = Self { taken, filters: attributes::join_filters(job), ..Self::default() };
        for (name, is_text) in STANDARD.into_iter().filter(|(name, _)| *name != counters::MAP) {
            columns.add(name, if is_text { Shape::Text } else { Shape::Number });
        }
        let catalogs = job.sources.iter().map(|source| &source.capture.catalog);
        for (name, shape) in BTreeSet::from_iter(catalogs.flat_map(|catalog| catalog.fields())) {
            columns.add(&field_name(name), shape);
        }
        for (name, shape) in counters {
            let name = columns.unused(field_name(name).into());
            columns.counters.push((name, *shape));
        }
        columns
    }

    /// Two plugins may use one name for different things.
    fn unused(&mut self, mut name: String) -> String {
        while !self.taken.insert(name.to_lowercase()) {
            name.push('_');
        }
        name
    }

    fn add(&mut self, attribute: &str, shape: Shape) {
        self.indices.entry(attribute.into()).or_default()[shape as usize] = Some(self.all.len());
        let names = match shape {
            Shape::Size => AXES.map(|axis| format!("{attribute}_{axis}")).into(),
            _ => vec![attribute.to_owned()],
        };
        for name in names {
            let name = self.unused(name);
            self.all.push((name, shape));
        }
    }

    fn schema(&self) -> Result<Type, ParquetError> {
        let [all, counters] = [&self.all, &self.counters]
            .map(|all| all.iter().map(|(name, shape)| (&**name, *shape)));
        let column = |(name, shape)| {
            let physical = match shape {
                Shape::Text => Physical::BYTE_ARRAY,
                Shape::Real => Physical::DOUBLE,
                Shape::Number | Shape::Address | Shape::Size => Physical::INT64,
            };
            let column = Type::primitive_type_builder(name, physical)
                .with_logical_type((shape == Shape::Text).then_some(LogicalType::String));
            column.with_repetition(Repetition::OPTIONAL).build().map(Arc::new)
        };
        let all = all.chain(CHANGING.map(|name| (name, Shape::Number))).chain(counters);
        let all = all.map(column).chain([counters::map_schema()]);
        Type::group_type_builder("event").with_fields(all.collect::<Result<_, _>>()?).build()
    }
}

#[derive(Default)]
struct Group {
    /// By column.
    dictionaries: Vec<Dictionary>,
    /// For each template, each column's index into its dictionary.
    cells: Vec<Option<u32>>,
    counters: counters::Values,
    /// A template, and the numbers of [`CHANGING`] with a bit for each that is there.
    rows: Vec<(u32, u8, [i64; CHANGING.len()])>,
}

impl Group {
    fn add_template(&mut self, job: &Job, columns: &Columns, event: &Event) -> u32 {
        let first = self.cells.len();
        self.cells.resize(first + columns.all.len(), None);
        self.dictionaries.resize_with(columns.all.len(), Dictionary::default);
        let add = |name: &str, attribute: Attribute| {
            let mut set = |shape: Shape, offset: usize, value: &[u8]| {
                let Some(start) = columns.indices.get(name).and_then(|it| it[shape as usize])
                else {
                    return;
                };
                let column = start + offset;
                let index = self.dictionaries[column].index(value, shape == Shape::Text);
                self.cells[first + column] = Some(index);
            };
            match attribute {
                Attribute::Counters(_) => {}
                Attribute::Signed(number) => set(Shape::Number, 0, &number.to_le_bytes()),
                Attribute::Value(Value::Number(it)) => set(Shape::Number, 0, &it.to_le_bytes()),
                Attribute::Value(Value::Real(it)) => set(Shape::Real, 0, &it.to_le_bytes()),
                Attribute::Value(Value::Address(it)) => set(Shape::Address, 0, &it.to_le_bytes()),
                Attribute::Value(Value::Text(text)) => set(Shape::Text, 0, text.as_bytes()),
                Attribute::Value(Value::Size(size)) => {
                    for axis in 0..AXES.len() {
                        set(Shape::Size, axis, &size.get(axis).unwrap_or(&1).to_le_bytes());
                    }
                }
            }
        };
        attributes::all(job, columns.filters.as_deref(), event, add);
        (first / columns.all.len()) as u32
    }

    fn write(
        &mut self,
        file: &mut SerializedFileWriter<Output>,
        counters: &[(String, Shape)],
    ) -> Result<(), ParquetError> {
        let columns = self.dictionaries.len();
        let mut lengths = vec![0; self.cells.len() / columns];
        self.rows.iter().for_each(|row| lengths[row.0 as usize] += 1);
        let starts =
            lengths.iter().scan(0, |next, length| Some(std::mem::replace(next, *next + length)));
        let (mut places, mut order): (Vec<u32>, _) = (starts.collect(), vec![0; self.rows.len()]);
        for (index, row) in self.rows.iter().enumerate() {
            order[places[row.0 as usize] as usize] = index as u32;
            places[row.0 as usize] += 1;
        }

        let descriptors = file.schema_descr().columns().to_vec();
        let mut group = file.next_row_group()?;
        for (column, dictionary) in self.dictionaries.drain(..).enumerate() {
            let cells = self.cells[column..].iter().step_by(columns).copied();
            let runs = cells.zip(lengths.iter().copied());
            let (bytes, chunk) = runs::chunk(descriptors[column].clone(), dictionary, runs)?;
            group.append_column(&bytes, chunk)?;
        }
        let (mut values, mut levels) = (Vec::new(), Vec::new());
        for number in 0..CHANGING.len() {
            let Some(mut column) = group.next_column()? else { break };
            values.clear();
            levels.clear();
            for &index in &order {
                let (_, present, numbers) = &self.rows[index as usize];
                let is_present = present >> number & 1;
                levels.push(is_present.into());
                if is_present == 1 {
                    values.push(numbers[number]);
                }
            }
            column.typed::<Int64Type>().write_batch(&values, Some(&levels), None)?;
            column.close()?;
        }
        self.counters.write(&mut group, counters, &order)?;
        self.cells.clear();
        self.rows.clear();
        group.close().map(drop)
    }
}

/// Keeps the kind of a system error, so that a closed pipe is known as one.
fn system_error(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |it| *it),
        error => io::Error::other(error),
    }
}

pub fn write(job: &Job, output: Output) -> Exported {
    let counters = counters::all(job);
    let columns = Columns::new(job, &counters);
    let schema = Arc::new(columns.schema().map_err(system_error)?);
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    let properties = CHANGING.into_iter().fold(properties, |properties, name| {
        properties.set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED)
    });
    let (properties, written) =
        (counters::with_map_encodings(properties).build(), counters.clone());
    let mut worker = Worker::start(move |groups: Batches<Group>| {
        let file = SerializedFileWriter::new(output, schema, properties.into());
        let mut file = file.map_err(system_error)?;
        groups.for_each(|group| group.write(&mut file, &written).map_err(system_error))?;
        file.close().map(drop).map_err(system_error)
    });

    let (mut group, mut memo) = (Group::default(), Memo::<u32>::new());
    let mut places = counters::Places::new(&counters);
    let gaps = job.events(|event| {
        group.counters.add_row(&mut places, event.counters);
        let event = &*event.without_counters();
        let template = *memo.get(event, |it| *it = group.add_template(job, &columns, event));
        let numbers = changing(event);
        let present =
            numbers.iter().rfold(0, |bits, number| bits << 1 | u8::from(number.is_some()));
        group.rows.push((template, present, numbers.map(|number| number.unwrap_or(0) as i64)));
        // Events that are all different fill a group sooner.
        if group.rows.len() == GROUP_ROWS
            || group.cells.len() + 2 * group.counters.entries.len() >= GROUP_ROWS * 8
        {
            worker.send(&mut group, Group::default)?;
            memo.forget();
        }
        Ok::<_, Error>(())
    })?;
    if !group.rows.is_empty() {
        worker.send(&mut group, Group::default)?;
    }
    worker.finish()?;
    Ok(gaps.into())
}
