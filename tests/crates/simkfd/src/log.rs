//! The record of what the GPU really did.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use crate::processor::Ring;
use crate::settings::Settings;

pub struct Log {
    path: Option<String>,
    file: OnceLock<Mutex<BufWriter<File>>>,
}

impl Log {
    pub fn new(settings: &Settings) -> Self {
        let pid = std::process::id().to_string();
        Self {
            path: settings.log.as_ref().map(|path| path.replace("%p", &pid)),
            file: OnceLock::new(),
        }
    }

    pub fn record(
        &self,
        kind: &str,
        ring: &Ring,
        index: u64,
        time: Range<u64>,
        size: u64,
        name: &str,
    ) {
        let Some(path) = &self.path else { return };
        let create = || File::create(path).unwrap_or_else(|error| panic!("{path}: {error}"));
        let mut file =
            self.file.get_or_init(|| Mutex::new(BufWriter::new(create()))).lock().unwrap();
        let (Ring { gpu, id, .. }, Range { start, end }) = (ring, time);
        let line = format!("{kind}\t{gpu}\t{id}\t{index}\t{start}\t{end}\t{size}\t{name}\n");
        // One write a line, so that a killed process leaves only whole lines.
        file.write_all(line.as_bytes()).unwrap();
    }

    pub fn flush(&self) {
        if let Some(file) = self.file.get() {
            file.lock().unwrap().flush().unwrap();
        }
    }
}
