//! SIGKILL at random moments: the capture opens, and has all that the program had seen end,
//! also when a report or another run starts at a random moment.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use prof_amdkit::Rocm;
use prof_testkit::vulkan::{self, on_lavapipe};
use prof_testkit::{Run, Sandbox, opencl, wait_until};

use super::count_from;
use crate::amd::machine::Machine;
use crate::opencl::{counts, number};
use crate::sandbox;

/// The kernels between two waits.
const BATCH: u64 = 20;

#[test]
fn opencl() {
    let (sandbox, program) = (sandbox(), opencl::workload("cl_shake"));
    let mut command = sandbox.profile(&["-q"], program);
    kill_at_random(&sandbox, command.args(["for-ever", &BATCH.to_string()]), "clFinish");
}

#[test]
fn vulkan() {
    let sandbox = sandbox();
    let mut command = sandbox.profile(&["-q"], vulkan::workload("vk_storm"));
    on_lavapipe(&mut command).args(["100000000", &BATCH.to_string(), "0", "progress"]);
    kill_at_random(&sandbox, &mut command, "vkWaitForFences");
}

#[test]
fn hip() {
    let machine = Machine::new(1);
    let mut command = machine.profile(&["-q"], opencl::workload("cl_shake"));
    command.args(["for-ever", &BATCH.to_string()]).arg(Rocm::V6_3.hip_test_library());
    kill_at_random(&machine.sandbox, command.env("SIMKFD_KERNEL_NS", "0"), "hipStreamSynchronize");
}

/// A negative id is a process group.
fn kill(id: i32) {
    // SAFETY: it takes no pointers. The group's leader is our child and is not reaped, so its id is not reused.
    unsafe { libc::kill(id, libc::SIGKILL) };
}

fn child_of(pid: i32) -> Option<i32> {
    fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"))
        .ok()?
        .split(' ')
        .next()?
        .parse()
        .ok()
}

/// `command` runs for ever, and after each call of `wait` prints how many kernels have ended.
fn kill_at_random(sandbox: &Sandbox, command: &mut Command, wait: &str) {
    let ended = || {
        let progress = fs::read_to_string(sandbox.path("progress")).unwrap();
        progress.rsplit('\n').nth(1).map_or(0, |line| line.parse::<u64>().unwrap())
    };
    let mut start_up = Duration::ZERO;
    // Before the program had started, before a kernel had ended, and after.
    let mut tally = [0; 3];
    for seed in 0..count_from("PROF_TEST_KILLS", 8) {
        let mut random = fastrand::Rng::with_seed(seed);
        let _ = fs::remove_file(sandbox.path(Sandbox::CAPTURE));
        command.stdout(File::create(sandbox.path("progress")).unwrap()).stderr(Stdio::null());
        let (mut prof, start) = (command.process_group(0).spawn().unwrap(), Instant::now());
        if seed % 4 != 3 {
            wait_until("a kernel has ended", || ended() > 0);
            start_up = start.elapsed();
            // A few last until the packer has swept up open chunks.
            sleep(Duration::from_micros(
                random.u64(..if seed % 50 == 20 { 3_000_000 } else { 60_000 }),
            ));
        } else {
            sleep(start_up.mul_f64(random.f64()));
        }

        let group = prof.id() as i32;
        let first = [Some(group), child_of(group), Some(-group)][random.usize(..3)];
        let mut other = if random.bool() {
            sandbox.prof(&["report", Sandbox::CAPTURE])
        } else {
            sandbox.prof(&["run", "-q", "--force", "-o", "other.prof", "true"])
        };
        other.stdout(Stdio::null()).stderr(Stdio::null());
        // It starts before the first kill, between the two, or after the second.
        let (other_step, mut other_child) = (random.usize(..3), None);
        for (step, target) in [first, Some(-group), None].into_iter().enumerate() {
            if step == other_step {
                other_child = Some(other.spawn().unwrap());
            }
            // In a few rounds it also ends there, while the program starts up or runs without `prof`.
            if step == 1 && seed % 3 == 0 {
                other_child.iter_mut().for_each(|child| _ = child.wait().unwrap());
            }
            sleep(Duration::from_micros(random.u64(..10_000)));
            target.into_iter().for_each(kill);
        }
        prof.wait().unwrap();
        let other_status = other_child.unwrap().wait().unwrap();

        let context = format!("seed {seed}");
        let finished = ended();
        // Only a report in the start-up can fail, for want of a capture.
        assert!(other_status.success() || seed % 4 == 3, "{context}: {other:?}: {other_status}");
        let run = sandbox.prof(&["report", "--json", Sandbox::CAPTURE]).run();
        if run.status != 0 {
            // `prof` had written nothing but, at most, the file's signature.
            let bytes = sandbox.path(Sandbox::CAPTURE).metadata().map_or(0, |file| file.len());
            assert!(bytes <= 12 && finished == 0, "{context}: {run:?}");
            tally[0] += 1;
            continue;
        }
        let report = run.json();
        assert_eq!(report["lost"], 0, "{context}: {}", report["losses"]);
        if finished > 0 {
            let timed = number(&report["kernels"][0], "timed");
            assert!(
                (finished..=finished + 2 * BATCH).contains(&timed),
                "{context}: {timed} of {finished}"
            );
            assert!(counts(&report, "calls")[wait] * BATCH >= finished, "{context}");
        }
        tally[1 + usize::from(finished > 0)] += 1;
    }
    println!("{wait}: killed before the start, in the start-up and among kernels: {tally:?}");
}
