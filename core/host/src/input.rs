//! Standard input, for a program that runs several times: each run reads the same bytes.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result, bail};

use crate::sys;

#[derive(Default)]
pub enum Input {
    /// There is one run, or a person types.
    #[default]
    Inherited,
    /// A file, wound back to this place before each run.
    Rewound(File, u64),
    Piped(Arc<Kept>),
}

/// A pipe is read only as fast as the program reads, because it may never end.
pub struct Kept {
    pipe: File,
    /// Held while reading the pipe: an earlier run may have left a child that is still being fed.
    turn: Mutex<()>,
    read_so_far: File,
    failure: OnceLock<io::Error>,
}

impl Input {
    pub fn repeatable() -> Result<Self> {
        let Some(mut input) = sys::redirected_input() else { return Ok(Self::Inherited) };
        Ok(match input.stream_position() {
            Ok(start) => Self::Rewound(input, start),
            Err(_) => {
                let read_so_far =
                    tempfile::tempfile().context("cannot keep standard input in $TMPDIR")?;
                Self::Piped(Arc::new(Kept {
                    pipe: input,
                    turn: Mutex::new(()),
                    read_so_far,
                    failure: OnceLock::new(),
                }))
            }
        })
    }

    pub(crate) fn attach(&self, command: &mut Command) -> Result<()> {
        match self {
            Self::Inherited => {}
            Self::Rewound(file, start) => _ = (&mut &*file).seek(SeekFrom::Start(*start))?,
            Self::Piped(kept) => {
                if let Some(cause) = kept.failure.get() {
                    bail!(
                        "cannot keep standard input for the next run: {cause}. Redirect it from a file"
                    );
                }
                command.stdin(Stdio::piped());
            }
        }
        Ok(())
    }

    /// Call it while signals are blocked, so that the thread never takes one.
    pub(crate) fn feed(&self, child: &mut Child) {
        if let (Self::Piped(kept), Some(mut program)) = (self, child.stdin.take()) {
            let kept = kept.clone();
            std::thread::spawn(move || {
                let (mut buffer, mut offset) = (vec![0; 1 << 16], 0);
                while let Ok(count @ 1..) = kept.read_at(&mut buffer, offset, &program) {
                    offset += count as u64;
                    if program.write_all(&buffer[..count]).is_err() {
                        break;
                    }
                }
            });
        }
    }
}

impl Kept {
    /// Gives 0 at the end of the input, and once `program` has closed its end.
    fn read_at(&self, buffer: &mut [u8], offset: u64, program: &ChildStdin) -> io::Result<usize> {
        if let count @ 1.. = sys::read_at(&self.read_so_far, buffer, offset)? {
            return Ok(count);
        }
        // Not before, because another thread may hold it while it waits for more.
        let _turn = self.turn.lock().expect("no thread panics with it");
        if let count @ 1.. = sys::read_at(&self.read_so_far, buffer, offset)? {
            return Ok(count);
        }
        if !sys::wait_for_input(&self.pipe, program)? {
            return Ok(0);
        }
        let count = (&self.pipe).read(buffer)?;
        if let Err(cause) = (&self.read_so_far).write_all(&buffer[..count]) {
            let _ = self.failure.set(cause);
        }
        Ok(count)
    }
}
