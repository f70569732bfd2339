//! A progress bar on stderr, for work that takes more than a second.

use std::io::{IsTerminal, stderr};
use std::sync::mpsc::{RecvTimeoutError::Timeout, channel};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use prof_analyze::Job;
use prof_capture::Capture;

/// `work` reads `job` once.
pub fn while_reading<T>(job: &Job, verb: &'static str, work: impl FnOnce() -> T) -> T {
    let sum = |bytes: fn(&Capture) -> u64| job.sources.iter().map(|it| bytes(&it.capture)).sum();
    while_working(verb, || (sum(Capture::decoded_bytes), sum(Capture::event_bytes)), work)
}

/// Another thread asks `progress` how much is done and how much there is, so `work` pays nothing.
pub fn while_working<T>(
    verb: &'static str,
    progress: impl Fn() -> (u64, u64) + Send,
    work: impl FnOnce() -> T,
) -> T {
    if !stderr().is_terminal() {
        return work();
    }
    std::thread::scope(|scope| {
        let (_working, done) = channel::<()>();
        scope.spawn(move || {
            if done.recv_timeout(Duration::from_secs(1)) != Err(Timeout) {
                return;
            }
            let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%");
            let bar = ProgressBar::new(progress().1).with_message(verb);
            bar.set_style(style.expect("the template is valid"));
            while done.recv_timeout(Duration::from_millis(100)) == Err(Timeout) {
                bar.set_position(progress().0);
            }
            bar.finish_and_clear();
        });
        work()
    })
}
