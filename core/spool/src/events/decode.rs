//! Reads one chunk's records back, with times and ids made absolute. Any bytes are safe to give it.

use super::{LAUNCH_SLOTS, MAX_COUNTERS, MAX_VALUES, Times, first_id, tag};

/// Numbers that are still encoded. Most repeat an earlier list, and are only compared with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct List<'a>(&'a [u8]);

impl List<'_> {
    pub fn to_vec(self) -> Vec<u64> {
        let mut numbers = Decoder::new(0, self.0);
        let mut list = Vec::with_capacity(self.0.len().min(MAX_VALUES));
        list.extend(std::iter::from_fn(|| numbers.number()));
        list
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record<'a> {
    Start {
        thread_name: List<'a>,
    },
    Enter {
        name: u32,
        ticks: u64,
        correlation: u64,
        has_work: bool,
    },
    Leave {
        ticks: u64,
        status: i32,
    },
    Describe {
        kind: u32,
        values: List<'a>,
    },
    HandOff,
    /// The next `Submit` was made now, for this call, and not by the innermost open one.
    Origin {
        ticks: u64,
        correlation: u64,
    },
    /// What `slot` means from here on. A `Submit` of it follows.
    Launch {
        slot: usize,
        name: u32,
        queue: u32,
        values: List<'a>,
    },
    Submit {
        work: u64,
        slot: usize,
    },
    Complete {
        work: u64,
        times: Times,
    },
    Counters {
        work: u64,
        kind: u32,
        values: List<'a>,
    },
    CompleteUntimed {
        work: u64,
        status: i32,
    },
    BeginRange {
        work: u64,
        name: u32,
        ticks: u64,
        values: List<'a>,
    },
    EndRange {
        work: u64,
        ticks: u64,
    },
    Mark {
        name: u32,
        ticks: u64,
        values: List<'a>,
    },
    Lost {
        backend: u32,
        reason: u32,
        count: u64,
    },
}

pub struct Decoder<'a> {
    bytes: &'a [u8],
    is_damaged: bool,
    ticks: u64,
    next_call: u64,
    next_work: u64,
    last_completed: u64,
    last_times: Times,
    slot_to_submit: Option<usize>,
}

fn take_id(next: &mut u64) -> u64 {
    std::mem::replace(next, next.wrapping_add(1))
}

impl<'a> Decoder<'a> {
    pub fn new(serial: u64, bytes: &'a [u8]) -> Self {
        let first = first_id(serial);
        Self {
            bytes,
            is_damaged: false,
            ticks: 0,
            next_call: first,
            next_work: first,
            last_completed: first,
            last_times: Times::default(),
            slot_to_submit: None,
        }
    }

    /// Whether decoding stopped at something that is not a record.
    pub fn is_damaged(&self) -> bool {
        self.is_damaged
    }

    #[inline(always)]
    fn number(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = *self.bytes.split_off_first()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    /// For times, whose lengths scatter, so that a loop's branch would often be mispredicted.
    #[inline(always)]
    fn scattered_number(&mut self) -> Option<u64> {
        let word = self.bytes.first_chunk().map_or(u32::MAX, |bytes| u32::from_le_bytes(*bytes));
        let last_bytes = !word & 0x8080_8080;
        if last_bytes == 0 {
            return self.number();
        }
        self.bytes = &self.bytes[last_bytes.trailing_zeros() as usize / 8 + 1..];
        let own = word & (last_bytes ^ (last_bytes - 1));
        Some(
            (own & 0x7f | own >> 1 & 0x7f << 7 | own >> 2 & 0x7f << 14 | own >> 3 & 0x7f << 21)
                .into(),
        )
    }

    #[inline(always)]
    fn id(&mut self) -> Option<u32> {
        self.number()?.try_into().ok()
    }

    #[inline(always)]
    fn changed(&mut self, from: u64) -> Option<u64> {
        let zigzag = self.scattered_number()?;
        Some(from.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg()))
    }

    #[inline(always)]
    fn status(&mut self) -> Option<i32> {
        Some(self.changed(0)? as i32)
    }

    #[inline(always)]
    fn ticks(&mut self) -> Option<u64> {
        self.ticks = self.ticks.wrapping_add(self.scattered_number()?);
        Some(self.ticks)
    }

    #[inline(always)]
    fn list(&mut self) -> Option<List<'a>> {
        let len = self.number().filter(|&len| len <= MAX_COUNTERS as u64)?;
        let start = self.bytes;
        (0..len).try_for_each(|_| self.number().map(drop))?;
        Some(List(&start[..start.len() - self.bytes.len()]))
    }

    #[inline(always)]
    fn complete(&mut self, flags: u64) -> Option<Record<'a>> {
        let expected = self.last_completed.wrapping_add(1);
        let work = if flags & tag::HAS_ID == 0 { expected } else { self.changed(expected)? };
        self.last_completed = work;
        let mut times = Times::default();
        if flags & tag::HAS_QUEUE_TIMES != 0 {
            times.queued = self.changed(self.last_times.queued)?;
            times.submitted = self.changed(self.last_times.submitted)?;
            self.last_times = Times { end: self.last_times.end, ..times };
        }
        times.start = self.changed(self.last_times.end)?;
        times.end = times.start.wrapping_add(self.scattered_number()?);
        self.last_times.end = times.end;
        Some(Record::Complete { work, times })
    }

    #[inline(always)]
    fn record(&mut self) -> Option<Record<'a>> {
        Some(match self.number()? {
            tag::LEAVE => Record::Leave { ticks: self.ticks()?, status: 0 },
            entered @ tag::ENTER.. => Record::Enter {
                name: (entered - tag::ENTER).try_into().ok()?,
                ticks: self.ticks()?,
                correlation: take_id(&mut self.next_call),
                has_work: false,
            },
            again @ tag::SUBMIT_AGAIN.. => Record::Submit {
                work: take_id(&mut self.next_work),
                slot: (again - tag::SUBMIT_AGAIN) as usize,
            },
            complete @ tag::COMPLETE..tag::COMPLETE_UNTIMED => {
                self.complete(complete - tag::COMPLETE)?
            }
            rare => self.rare_record(rare)?,
        })
    }

    #[inline(always)]
    fn rare_record(&mut self, tag: u64) -> Option<Record<'a>> {
        Some(match tag {
            tag::LEAVE_WITH_STATUS => {
                Record::Leave { ticks: self.ticks()?, status: self.status()? }
            }
            tag::START => {
                self.ticks = self.number()?;
                Record::Start { thread_name: self.list()? }
            }
            tag::STILL_IN_CALL => Record::Enter {
                name: self.id()?,
                correlation: self.number()?,
                ticks: self.ticks.wrapping_sub(self.number()?),
                has_work: self.number()? != 0,
            },
            tag::DESCRIBE => Record::Describe { kind: self.id()?, values: self.list()? },
            tag::HAND_OFF => Record::HandOff,
            tag::ORIGIN => {
                let (ticks, call) = (self.ticks()?, self.changed(self.next_call)?);
                Record::Origin { ticks, correlation: if call == self.next_call { 0 } else { call } }
            }
            tag::SUBMIT => {
                let slot = self.number().filter(|&slot| slot < LAUNCH_SLOTS as u64)? as usize;
                let launch = Record::Launch {
                    slot,
                    name: self.id()?,
                    queue: self.id()?,
                    values: self.list()?,
                };
                self.slot_to_submit = Some(slot);
                launch
            }
            tag::COMPLETE_UNTIMED => Record::CompleteUntimed {
                work: self.changed(self.next_work)?,
                status: self.status()?,
            },
            tag::COUNTERS => Record::Counters {
                work: self.changed(self.last_completed)?,
                kind: self.id()?,
                values: self.list()?,
            },
            tag::BEGIN_RANGE => Record::BeginRange {
                ticks: self.ticks()?,
                name: self.id()?,
                values: self.list()?,
                work: take_id(&mut self.next_work),
            },
            tag::END_RANGE => {
                Record::EndRange { ticks: self.ticks()?, work: self.changed(self.next_work)? }
            }
            tag::MARK => {
                Record::Mark { ticks: self.ticks()?, name: self.id()?, values: self.list()? }
            }
            tag::LOST => {
                Record::Lost { backend: self.id()?, reason: self.id()?, count: self.number()? }
            }
            _ => return None,
        })
    }
}

impl<'a> Iterator for Decoder<'a> {
    type Item = Record<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Record<'a>> {
        if let Some(slot) = self.slot_to_submit.take() {
            return Some(Record::Submit { work: take_id(&mut self.next_work), slot });
        }
        if self.bytes.is_empty() {
            return None;
        }
        let record = self.record();
        if record.is_none() {
            (self.bytes, self.is_damaged) = (&[], true);
        }
        record
    }
}
