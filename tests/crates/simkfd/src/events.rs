//! KFD events: how the runtime sleeps until an interrupt.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use crate::Outcome;
use crate::address::Address;

const MAX_EVENTS: usize = 4096;
const SIGNAL_EVENT: u32 = 0;
const MEMORY_EVENT: u32 = 8;
/// The size of `kfd_event_data`, and where its id lies. Its first word is the age last seen.
const WAIT_ENTRY_BYTES: u64 = 48;
const WAIT_ENTRY_ID: u64 = 40;

#[derive(Default)]
struct Event {
    is_used: bool,
    is_set: bool,
    auto_reset: bool,
    kind: u32,
    age: u64,
    waiters: Vec<Arc<Condvar>>,
}

#[derive(Default)]
struct State {
    /// By id, less one.
    events: Vec<Event>,
    /// The address and the GPU's id.
    fault: Option<(u64, u32)>,
}

impl State {
    fn event(&mut self, id: u32) -> Result<&mut Event, i32> {
        let event = self.events.get_mut(id.wrapping_sub(1) as usize);
        event.filter(|event| event.is_used).ok_or(libc::EINVAL)
    }
}

impl Event {
    fn set(&mut self) {
        self.is_set = !self.auto_reset || self.waiters.is_empty();
        self.age += 1;
        self.waiters.iter().for_each(|waiter| waiter.notify_one());
    }
}

#[derive(Default)]
pub struct Events(Mutex<State>);

impl Events {
    /// Takes a `kfd_ioctl_create_event_args`.
    pub fn create(&self, arguments: Address) -> Outcome {
        let events = &mut self.0.lock().unwrap().events;
        let free = events.iter().position(|event| !event.is_used && event.waiters.is_empty());
        let index = free.unwrap_or(events.len());
        if index + 1 == MAX_EVENTS {
            return Err(libc::ENOSPC);
        }
        events.resize_with(events.len().max(index + 1), Event::default);
        let (kind, auto_reset) = (arguments.get(12), arguments.get::<u32>(16) != 0);
        events[index] = Event { is_used: true, auto_reset, kind, age: 1, ..Event::default() };
        // A page offset other than 0 gives the signal a mailbox.
        arguments.set(0, u64::from(kind == SIGNAL_EVENT));
        for trigger_id_or_slot in [8, 24, 28] {
            arguments.set(trigger_id_or_slot, index as u32 + 1);
        }
        Ok(())
    }

    pub fn set(&self, id: u32) -> Outcome {
        self.0.lock().unwrap().event(id).map(Event::set)
    }

    pub fn reset(&self, id: u32) -> Outcome {
        self.0.lock().unwrap().event(id).map(|event| event.is_set = false)
    }

    pub fn destroy(&self, id: u32) -> Outcome {
        self.0.lock().unwrap().event(id).map(|event| {
            event.set();
            event.is_used = false;
        })
    }

    pub fn raise_memory_fault(&self, address: u64, gpu_id: u32) {
        let mut state = self.0.lock().unwrap();
        state.fault = Some((address, gpu_id));
        state.events.iter_mut().filter(|event| event.kind == MEMORY_EVENT).for_each(Event::set);
    }

    /// Takes a `kfd_ioctl_wait_events_args`.
    pub fn wait(&self, arguments: Address) -> Outcome {
        let [count, wait_for_all, timeout_ms]: [u32; 3] = arguments.get(8);
        let entries =
            (0..count.into()).map(|n: u64| arguments.follow(0).plus(n * WAIT_ENTRY_BYTES));
        let mut state = self.0.lock().unwrap();
        for entry in entries.clone() {
            state.event(entry.get(WAIT_ENTRY_ID))?;
        }

        // An event has fired once its age differs from the one noted here.
        let wake = Arc::new(Condvar::new());
        let mut watched = Vec::new();
        for entry in entries {
            let index = entry.get::<u32>(WAIT_ENTRY_ID) as usize - 1;
            let event = &mut state.events[index];
            let seen: u64 = if event.kind == SIGNAL_EVENT { entry.get(0) } else { 0 };
            let has_fired = event.is_set || (seen != 0 && seen != event.age);
            watched.push((entry, index, if has_fired { 0 } else { event.age }));
            event.is_set &= !event.auto_reset;
            event.waiters.push(wake.clone());
        }
        let is_over = |state: &State| {
            let mut fired = watched.iter().map(|&(_, index, age)| state.events[index].age != age);
            if wait_for_all != 0 { fired.all(|is| is) } else { fired.any(|is| is) }
        };
        let timeout = Duration::from_millis(timeout_ms.into());
        state = wake.wait_timeout_while(state, timeout, |state| !is_over(state)).unwrap().0;

        arguments.set(20, u32::from(!is_over(&state)));
        let State { events, fault } = &mut *state;
        for (entry, index, age) in watched {
            let event = &mut events[index];
            event.waiters.retain(|waiter| !Arc::ptr_eq(waiter, &wake));
            match (event.kind, *fault) {
                _ if event.age == age => {}
                (SIGNAL_EVENT, _) if entry.get::<u64>(0) != 0 => entry.set(0, event.age),
                (MEMORY_EVENT, Some((address, gpu_id))) => {
                    let page_not_present = 1;
                    entry.set(0, [page_not_present, 0, address, u64::from(gpu_id)]);
                }
                _ => {}
            }
        }
        Ok(())
    }
}
