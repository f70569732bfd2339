//! Reads one command's times from its event.

use std::sync::atomic::Ordering::Relaxed;

use prof_abi::DeviceTimes;

use crate::BACKEND;
use crate::api::name_status;
use crate::backlog::Pending;
use crate::driver::{COMPLETE, Stamp};
use crate::queue::Queue;

/// Records the end of the command, or returns false if it has not ended.
#[inline(always)]
pub fn record_end(queue: &Queue, pending: &Pending) -> bool {
    let &Pending { event, work, host_ns, .. } = pending;
    let (api, recorder) = (queue.api, queue.api.recorder);
    let get_time = |event, stamp| api.event_time(event, stamp).filter(|&time| time != 0);
    // Asking for the status only when there is no time saves a call for nearly every command.
    let mut end = get_time(event, Stamp::End);
    if end.is_none() {
        match api.event_status(event).unwrap_or(COMPLETE) {
            1.. => return false,
            COMPLETE => end = get_time(event, Stamp::End),
            failure => {
                name_status(api, failure);
                recorder.complete_untimed(work, failure);
                return true;
            }
        }
    }
    if queue.device.has_device_queue.load(Relaxed) {
        if api.event_status(event).is_some_and(|status| status > COMPLETE) {
            return false;
        }
        end = end.max(get_time(event, Stamp::Complete));
    }
    let (first_event, start_stamp) =
        match pending.details.as_ref().and_then(|details| details.start_marker) {
            Some(marker) => (marker, Stamp::End),
            None => (event, Stamp::Start),
        };
    let Some((end, start)) = end.zip(get_time(first_event, start_stamp)) else {
        recorder.lost(BACKEND, "the driver gave no times for these commands; they are counted", 1);
        recorder.complete_untimed(work, 0);
        return true;
    };
    let queued = get_time(first_event, Stamp::Queued).unwrap_or(0);
    let submitted = get_time(first_event, Stamp::Submitted).unwrap_or(0);
    let earliest = if queued == 0 { start } else { queued.min(start) };
    queue.device.clock.observe(recorder, earliest, host_ns);
    recorder.complete(work, &DeviceTimes { queued, submitted, start, end });
    true
}
