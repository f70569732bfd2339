//! A column chunk made straight from runs of equal values. The library's own writer would look
//! every row's value up again.

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use rustc_hash::FxHashMap;

use crate::sink::Append;

#[derive(Default)]
pub struct Dictionary {
    indices: FxHashMap<Box<[u8]>, u32>,
    /// In the PLAIN encoding.
    page: Vec<u8>,
}

impl Dictionary {
    pub fn index(&mut self, value: &[u8], is_text: bool) -> u32 {
        self.indices.get(value).copied().unwrap_or_else(|| {
            let index = self.indices.len() as u32;
            self.indices.insert(value.into(), index);
            if is_text {
                self.page.raw((value.len() as u32).to_le_bytes());
            }
            self.page.raw(value);
            index
        })
    }
}

/// The RLE half of Parquet's hybrid encoding.
fn encode(bytes: &mut Vec<u8>, runs: impl Iterator<Item = (u32, u32)>, bits: u32) {
    let mut runs = runs.peekable();
    while let Some((value, mut length)) = runs.next() {
        while let Some((_, more)) = runs.next_if(|next| next.0 == value) {
            length += more;
        }
        bytes.varint(u64::from(length) << 1).raw(&value.to_le_bytes()[..bits.div_ceil(8) as usize]);
    }
}

/// `runs` are indices into the dictionary, or nulls, each with its number of rows.
pub fn chunk(
    column: ColumnDescPtr,
    dictionary: Dictionary,
    runs: impl Iterator<Item = (Option<u32>, u32)> + Clone,
) -> Result<(Bytes, ColumnCloseResult), ParquetError> {
    let (rows, entries) = (runs.clone().map(|run| run.1).sum(), dictionary.indices.len() as u32);
    let (mut levels, mut data) = (Vec::new(), Vec::new());
    encode(&mut levels, runs.clone().map(|(cell, length)| (cell.is_some().into(), length)), 1);
    data.raw((levels.len() as u32).to_le_bytes()).raw(levels);
    let encoding = if entries == 0 { Encoding::PLAIN } else { Encoding::RLE_DICTIONARY };
    if let Some(bits) = entries.checked_ilog2().map(|log| log + 1) {
        data.push(bits as u8);
        encode(&mut data, runs.filter_map(|(cell, length)| Some((cell?, length))), bits);
    }

    let mut bytes = TrackedWrite::new(Vec::new());
    let mut writer = SerializedPageWriter::new(&mut bytes);
    let mut write = |page: Page| {
        let size = page.buffer().len();
        writer.write_page(CompressedPage::new(page, size)).map(|written| written.offset as i64)
    };
    let dictionary = (entries > 0).then(|| Page::DictionaryPage {
        buf: dictionary.page.into(),
        num_values: entries,
        encoding: Encoding::PLAIN,
        is_sorted: false,
    });
    let dictionary_offset = dictionary.map(&mut write).transpose()?;
    let data_offset = write(Page::DataPage {
        buf: data.into(),
        num_values: rows,
        encoding,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    })?;
    let bytes = Bytes::from(bytes.into_inner()?);
    let metadata = ColumnChunkMetaData::builder(column)
        .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding])
        .set_num_values(rows.into())
        .set_total_compressed_size(bytes.len() as i64)
        .set_total_uncompressed_size(bytes.len() as i64)
        .set_dictionary_page_offset(dictionary_offset)
        .set_data_page_offset(data_offset)
        .build()?;
    let chunk = ColumnCloseResult {
        bytes_written: bytes.len() as u64,
        rows_written: rows.into(),
        metadata,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    };
    Ok((bytes, chunk))
}
