//! Joins the records that begin and end things, which may be in different chunks, into events.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use prof_spool::ChunkInfo;
use prof_spool::events::{Decoder, LAUNCH_SLOTS, List, Record, Times};
use rustc_hash::FxHashMap;

use crate::catalog::{Layout, UNKNOWN_CALL};
use crate::clock::Line;
use crate::event::EnclosingRange;
use crate::outstanding::Outstanding;
use crate::ranges::{ForeignEnds, OpenRanges, RangeEnd};
use crate::stretch::Stretch;
use crate::writer::Counted;
use crate::{Catalog, Event, Fields, Launch, Loss, State};

const LAUNCHES_KEPT: usize = 512;

const IMPLAUSIBLE_TIMES: &str =
    "device work has no times, because the device's clock puts it outside the run or backwards";

/// In place of a time of return: the work's event must wait for it.
const LAUNCHING: u64 = u64::MAX;

#[derive(Clone)]
struct Thread {
    process: usize,
    tid: u32,
    name: Rc<str>,
}

struct Call<'a> {
    name: u32,
    start_ns: u64,
    correlation: u64,
    has_work: bool,
    layout: &'a Layout,
    values: Vec<u64>,
}

/// What repeated launches have in common. Ranges and marks have no queue.
struct Subject<'a> {
    name: usize,
    layout: &'a Layout,
    queue: Option<usize>,
    values: Vec<u64>,
    thread: Thread,
    range_end: Option<RangeEnd>,
}

struct Begun<'a> {
    subject: Rc<Subject<'a>>,
    start_ns: u64,
    correlation: u64,
    /// 0 if not known.
    returned_ns: u64,
    ranges: Option<Rc<[EnclosingRange]>>,
}

impl<'a> Begun<'a> {
    fn new(subject: Subject<'a>, start_ns: u64, correlation: u64) -> Self {
        Self { subject: Rc::new(subject), start_ns, correlation, returned_ns: 0, ranges: None }
    }
}

/// What a thread's latest chunk left open.
struct Open<'a> {
    thread: Thread,
    calls: Vec<Call<'a>>,
    /// Work whose call has not returned yet, and that call.
    launching: Vec<(u64, u64)>,
    ranges: OpenRanges,
}

#[derive(Clone, Copy)]
enum End {
    OnDevice(Times),
    OnHost { ns: u64 },
    Untimed { status: i32 },
}

/// One each for when work is queued, submitted and started, which may be far apart.
type QueueClock<'a> = Option<[Stretch<'a>; 3]>;

pub struct Joiner<'a> {
    catalog: &'a Catalog,
    host_clock: &'a Line,
    plausible_times: RangeInclusive<u64>,
    foreign_ends: ForeignEnds,
    device_clocks: Vec<QueueClock<'a>>,
    begun: Outstanding<Begun<'a>>,
    /// Ends that came before their call returned, or from a chunk claimed before their beginning's.
    ended: Outstanding<End>,
    /// The counters of work that has not been given yet, with their kind.
    measured: FxHashMap<u64, (u32, Vec<u64>)>,
    open: FxHashMap<(u32, u32), Open<'a>>,
    lost: BTreeMap<(&'a str, &'a str), u64>,
}

impl<'a> Joiner<'a> {
    pub fn new(
        catalog: &'a Catalog,
        host_clock: &'a Line,
        plausible_times: RangeInclusive<u64>,
        foreign_ends: ForeignEnds,
    ) -> Self {
        let (begun, ended, measured, open, lost) = Default::default();
        let device_clocks = catalog
            .clocks_of_queues()
            .into_iter()
            .map(|line| line.map(|line| [Stretch::new(line); 3]))
            .collect();
        Self {
            catalog,
            host_clock,
            plausible_times,
            foreign_ends,
            device_clocks,
            begun,
            ended,
            measured,
            open,
            lost,
        }
    }

    /// Call it before adding the chunk that submits the work.
    pub fn add_counters(&mut self, (work, kind, values): Counted) {
        self.measured.insert(work, (kind, values));
    }

    /// Chunks must come in the order of their serials. False if the records end in something else.
    pub fn add_chunk<E>(
        &mut self,
        chunk: ChunkInfo,
        records: &[u8],
        visit: &mut impl FnMut(&Event) -> Result<(), E>,
    ) -> Result<bool, E> {
        let catalog = self.catalog;
        let mut thread =
            Thread { process: catalog.process(chunk.process), tid: chunk.tid, name: "".into() };
        let mut calls: Vec<Call> = Vec::new();
        // A chunk restates the calls that are open, and nothing else.
        let earlier = self.open.remove(&(chunk.process, chunk.tid));
        let (mut launching, mut ranges) =
            earlier.map(|open| (open.launching, open.ranges)).unwrap_or_default();
        let mut slots: [Option<Rc<Subject>>; LAUNCH_SLOTS] = Default::default();
        let mut launched: [Option<(_, Rc<Subject>)>; _] = [const { None }; LAUNCHES_KEPT];
        let (mut origin, mut clock) = (None, Stretch::new(self.host_clock));
        let mut decoder = Decoder::new(chunk.serial, records);
        for record in &mut decoder {
            let subject = |name, queue, values: List| {
                let (name, layout, counters) = catalog.resolve_subject(name);
                let mut values = values.to_vec();
                if !counters.is_empty() {
                    values.splice(..0, counters.iter().copied());
                }
                Subject {
                    name,
                    layout,
                    queue: catalog.queue(queue),
                    values,
                    thread: thread.clone(),
                    range_end: None,
                }
            };
            match record {
                Record::Enter { name, ticks, correlation, has_work } => {
                    calls.push(Call {
                        name,
                        start_ns: clock.map(ticks),
                        correlation,
                        has_work,
                        layout: &[],
                        values: Vec::new(),
                    });
                }
                Record::Leave { ticks, status } => {
                    let Some(call) = calls.last() else { continue };
                    let end_ns = clock.map(ticks).max(call.start_ns);
                    let mut event = call_event(catalog, &thread, call);
                    (event.state, event.end_ns, event.status) = (State::Timed, end_ns, status);
                    visit(&event)?;
                    if call.has_work {
                        let mut kept = 0;
                        for index in 0..launching.len() {
                            let (work, correlation) = launching[index];
                            if correlation == call.correlation {
                                self.launched(work, end_ns, visit)?;
                            } else {
                                launching[kept] = (work, correlation);
                                kept += 1;
                            }
                        }
                        launching.truncate(kept);
                    }
                    calls.pop();
                }
                Record::Submit { work, slot } => {
                    let innermost =
                        calls.last().map_or((0, 0), |call| (call.start_ns, call.correlation));
                    let (mut start_ns, correlation) = origin.take().unwrap_or(innermost);
                    let mut call = calls.iter_mut().rfind(|call| call.correlation == correlation);
                    if let Some(call) = &mut call {
                        (call.has_work, start_ns) = (true, call.start_ns);
                    }
                    let Some(subject) = &slots[slot] else { continue };
                    let ranges = ranges.at(start_ns);
                    self.begun.insert_with(work, || Begun {
                        subject: subject.clone(),
                        start_ns,
                        correlation,
                        returned_ns: LAUNCHING,
                        ranges: ranges.cloned(),
                    });
                    match call {
                        Some(_) => launching.push((work, correlation)),
                        None => self.launched(work, 0, visit)?,
                    }
                }
                Record::Complete { work, times } => self.end(work, End::OnDevice(times), visit)?,
                Record::CompleteUntimed { work, status } => {
                    self.end(work, End::Untimed { status }, visit)?
                }
                Record::EndRange { work, ticks } => {
                    self.end(work, End::OnHost { ns: clock.map(ticks) }, visit)?
                }
                Record::Launch { slot, name, queue, values } => {
                    // More kernels than slots take turns in them, each just as it was before.
                    let known = &mut launched[name as usize % LAUNCHES_KEPT];
                    let launch = (name, queue, values);
                    if known.as_ref().is_none_or(|(known, _)| *known != launch) {
                        *known = Some((launch, Rc::new(subject(name, queue, values))));
                    }
                    slots[slot] = known.as_ref().map(|known| known.1.clone());
                }
                Record::Origin { ticks, correlation } => {
                    origin = Some((clock.map(ticks), correlation))
                }
                Record::BeginRange { work, name, ticks, values } => {
                    let (mut range, ns) = (subject(name, 0, values), clock.map(ticks));
                    let end_ns = self.foreign_ends.ticks.get(&work).map(|&ticks| clock.map(ticks));
                    let number = catalog.resolve_subject(name).2.last().copied();
                    let enclosing = EnclosingRange { name: range.name, start_ns: ns, number };
                    range.range_end = Some(ranges.begin(enclosing, end_ns));
                    self.begun.insert_with(work, || Begun::new(range, ns, 0));
                    self.launched(work, 0, visit)?;
                }
                Record::Mark { name, ticks, values } => {
                    let (ns, correlation) =
                        (clock.map(ticks), calls.first().map_or(0, |call| call.correlation));
                    let mark = Begun::new(subject(name, 0, values), ns, correlation);
                    give(catalog, &mut [], &mark, End::OnHost { ns }, None, visit)?;
                }
                Record::Describe { kind, values } => {
                    if let Some(call) = calls.last_mut() {
                        (call.layout, call.values) = (catalog.layout(kind), values.to_vec());
                    }
                }
                Record::Counters { work, kind, values } => {
                    _ = self.measured.entry(work).or_insert_with(|| (kind, values.to_vec()))
                }
                Record::HandOff => calls.iter_mut().take(1).for_each(|call| call.has_work = true),
                Record::Start { thread_name } if thread_name == List::default() => {}
                Record::Start { thread_name } => {
                    let bytes = thread_name.to_vec().into_iter().map(|byte| byte as u8);
                    thread.name = String::from_utf8_lossy(&Vec::from_iter(bytes)).into();
                }
                Record::Lost { backend, reason, count } => {
                    let total =
                        self.lost.entry((catalog.text(backend), catalog.text(reason))).or_default();
                    *total = total.saturating_add(count);
                }
            }
        }
        if !calls.is_empty() || !launching.is_empty() || !ranges.is_empty() {
            self.open.insert((chunk.process, chunk.tid), Open { thread, calls, launching, ranges });
        }
        Ok(!decoder.is_damaged())
    }

    /// The work's call has returned, or (0) there is none to wait for.
    #[inline(always)]
    fn launched<E>(
        &mut self,
        work: u64,
        returned_ns: u64,
        visit: &mut impl FnMut(&Event) -> Result<(), E>,
    ) -> Result<(), E> {
        if let Some(begun) = self.begun.get_mut(work) {
            begun.returned_ns = returned_ns.min(LAUNCHING - 1);
        }
        let Some(&mut end) = self.ended.get_mut(work) else { return Ok(()) };
        self.ended.remove(work);
        self.end(work, end, visit)
    }

    #[inline(always)]
    fn end<E>(
        &mut self,
        work: u64,
        mut end: End,
        visit: &mut impl FnMut(&Event) -> Result<(), E>,
    ) -> Result<(), E> {
        match self.begun.get_mut(work).filter(|begun| begun.returned_ns != LAUNCHING) {
            Some(begun) => {
                let clock =
                    begun.subject.queue.and_then(|queue| self.device_clocks[queue].as_mut());
                if let End::OnDevice(times) = end
                    && !is_plausible(times, clock, &self.plausible_times)
                {
                    end = End::Untimed { status: 0 };
                    let backend = &self.catalog.names[begun.subject.name].backend;
                    *self.lost.entry((backend, IMPLAUSIBLE_TIMES)).or_default() += 1;
                }
                let counters =
                    if self.measured.is_empty() { None } else { self.measured.remove(&work) };
                give(self.catalog, &mut self.device_clocks, begun, end, counters.as_ref(), visit)?;
                self.begun.remove(work);
            }
            None => self.ended.insert_with(work, || end),
        }
        Ok(())
    }

    /// Gives the unfinished events, oldest first.
    pub fn finish<E>(
        mut self,
        visit: &mut impl FnMut(&Event) -> Result<(), E>,
    ) -> Result<Vec<Loss>, E> {
        let launching = self.open.values_mut().flat_map(|open| open.launching.drain(..));
        for (work, _) in Vec::from_iter(launching) {
            self.launched(work, 0, visit)?;
        }
        let catalog = self.catalog;
        let calls = self.open.values().flat_map(|Open { thread, calls, .. }| {
            calls.iter().map(move |call| (0, call_event(catalog, thread, call)))
        });
        let work = self.begun.iter().map(|(&work, begun)| (work, work_event(catalog, begun)));
        let mut unfinished: Vec<(u64, Event)> = calls.chain(work).collect();
        unfinished.sort_by_key(|(work, event)| (event.start_ns, *work, event.correlation));
        unfinished.iter().try_for_each(|(_, event)| visit(event))?;
        let loss = |((backend, reason), count): ((&str, &str), u64)| Loss {
            backend: backend.into(),
            reason: reason.into(),
            count,
        };
        Ok(self.lost.into_iter().map(loss).collect())
    }
}

#[inline(always)]
fn unfinished<'a>(
    name: usize,
    thread: &'a Thread,
    start_ns: u64,
    correlation: u64,
    fields: Fields<'a>,
) -> Event<'a> {
    Event {
        name,
        process: thread.process,
        tid: thread.tid,
        thread_name: &thread.name,
        state: State::Unfinished,
        start_ns,
        end_ns: start_ns,
        status: 0,
        correlation,
        has_work: false,
        launch: None,
        ranges: &[],
        fields,
        counters: Fields { values: &[], ..fields },
    }
}

#[inline(always)]
fn call_event<'a>(catalog: &'a Catalog, thread: &'a Thread, call: &'a Call) -> Event<'a> {
    let (name, fields) = (
        catalog.name(call.name, UNKNOWN_CALL).0,
        Fields { catalog, layout: call.layout, values: &call.values },
    );
    Event {
        has_work: call.has_work,
        ..unfinished(name, thread, call.start_ns, call.correlation, fields)
    }
}

#[inline(always)]
fn work_event<'a>(catalog: &'a Catalog, begun: &'a Begun) -> Event<'a> {
    let Subject { name, layout, queue, values, thread, .. } = &*begun.subject;
    let (call_ns, fields) = (begun.start_ns, Fields { catalog, layout, values });
    let returned_ns = (begun.returned_ns != 0).then_some(begun.returned_ns);
    let launch =
        |queue| Launch { queue, call_ns, returned_ns, queued_ns: None, submitted_ns: None };
    Event {
        launch: queue.map(launch),
        ranges: begun.ranges.as_deref().unwrap_or_default(),
        ..unfinished(*name, thread, call_ns, begun.correlation, fields)
    }
}

#[inline(always)]
fn is_plausible(times: Times, clock: Option<&mut [Stretch; 3]>, run: &RangeInclusive<u64>) -> bool {
    let Some(duration_ns) = times.end.checked_sub(times.start) else { return false };
    clock.is_none_or(|[_, _, clock]| {
        let start_ns = clock.map(times.start);
        run.contains(&start_ns) && run.contains(&start_ns.saturating_add(duration_ns))
    })
}

#[inline(always)]
fn give<E>(
    catalog: &Catalog,
    clocks: &mut [QueueClock],
    begun: &Begun,
    end: End,
    counters: Option<&(u32, Vec<u64>)>,
    visit: &mut impl FnMut(&Event) -> Result<(), E>,
) -> Result<(), E> {
    let (mut event, call_ns) = (work_event(catalog, begun), begun.start_ns);
    if let Some((kind, values)) = counters {
        event.counters = Fields { catalog, layout: catalog.layout(*kind), values };
    }
    match end {
        End::OnHost { ns } => {
            (event.state, event.end_ns) = (State::Timed, ns.max(call_ns));
            begun.subject.range_end.iter().for_each(|end| end.set(ns));
        }
        End::Untimed { status } => (event.state, event.status) = (State::Untimed, status),
        End::OnDevice(times) => {
            // The fit errs on the early side, and nothing happens before the call that asked for it.
            let mut clock = begun.subject.queue.and_then(|queue| clocks[queue].as_mut());
            let mut on_host = |which: usize, time| {
                clock.as_mut().map_or(call_ns, |clock| clock[which].map(time).max(call_ns))
            };
            let [queued_ns, submitted_ns] = [
                (times.queued != 0).then(|| on_host(0, times.queued)),
                (times.submitted != 0).then(|| on_host(1, times.submitted)),
            ];
            let start_ns = on_host(2, times.start);
            // The duration is the device's own, so it equals what the program itself can measure.
            (event.state, event.start_ns) = (State::Timed, start_ns);
            event.end_ns = start_ns.saturating_add(times.end - times.start);
            if let Some(launch) = &mut event.launch {
                launch.queued_ns = queued_ns.map(|ns| ns.min(start_ns));
                launch.submitted_ns =
                    submitted_ns.map(|ns| ns.max(queued_ns.unwrap_or(0)).min(start_ns));
            }
        }
    }
    visit(&event)
}
