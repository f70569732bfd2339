//! Properties of the verdict and the gate, on synthetic captures with exact durations.

use std::path::Path;

use fastrand::Rng;
use prof_capture::{Capture, RunInfo, Writer};
use prof_spool::Definition;
use prof_spool::events::Times;

use super::{Diff, Quantity, Run, Thresholds, Verdict};
use crate::Job;

const SEED_COUNT: u64 = 150;
const KERNEL_NAMES: [&str; 3] = ["gemm", "softmax", "reduce"];
const PROCESS: u32 = 1;

#[derive(Clone, Copy)]
struct Launch {
    name: &'static str,
    /// 0 records no shape.
    grid: u64,
    duration_ns: u64,
    /// Host time before the launch.
    gap_ns: u64,
}

/// The launches of each rank.
type Workload = Vec<Vec<Launch>>;

fn write_capture(launches: &[Launch], rank: Option<u32>) -> std::io::Result<Capture> {
    let (mut writer, backend) = (Writer::temporary()?, || "test".to_owned());
    writer.define(PROCESS, |_| Definition::Process { pid: 1, name: "app".into() })?;
    let device = writer.define(PROCESS, |id| Definition::Device {
        id,
        backend: backend(),
        number: 0,
        name: "GPU".into(),
    })?;
    writer.define(PROCESS, |_| Definition::ClockSample { device, device_ns: 1, host_ns: 1 })?;
    let queue = writer.define(PROCESS, |id| Definition::Queue { id, device, label: "0".into() })?;
    let kind = writer.define(PROCESS, |id| Definition::Kind {
        id,
        backend: backend(),
        category: "kernel".into(),
        fields: vec![("grid".into(), "size".into())],
    })?;
    let (mut name_ids, mut now) = (std::collections::HashMap::new(), 1);
    for &Launch { name: text, grid, duration_ns, gap_ns } in launches {
        if !name_ids.contains_key(text) {
            let define = |id| Definition::Name { id, kind, text: text.into() };
            name_ids.insert(text, writer.define(PROCESS, define)?);
        }
        let (start, end) = (now + gap_ns, now + gap_ns + duration_ns);
        let events = writer.thread(PROCESS, 1, start)?;
        let id = events.submit(name_ids[text], queue, 0, &[grid, 0, 0], || start);
        writer.thread(PROCESS, 1, start)?.complete(id, Times { start, end, ..Times::default() });
        now = end;
    }
    writer.open(Path::new("test.prof"), RunInfo { rank, ..RunInfo::default() }, now, Vec::new())
}

fn read_run(workload: &Workload) -> Run {
    let captures = (0..).zip(workload).map(|(rank, launches)| {
        write_capture(launches, (workload.len() > 1).then_some(rank)).unwrap()
    });
    Run::new(&Job::new(captures.collect())).unwrap()
}

fn compare(before: &[Workload], after: &[Workload]) -> Diff {
    let [before, after] = [before, after].map(|runs| Vec::from_iter(runs.iter().map(read_run)));
    Diff::new(&before, &after)
}

fn list_failures(diff: &Diff) -> Vec<String> {
    let failures = diff.check_thresholds(&Thresholds { time: Some(0.05), ..Thresholds::default() });
    failures.iter().map(ToString::to_string).collect()
}

/// Sizes from 2 µs to 30 ms: in phases, in turns or shuffled, and with or without their shapes.
fn generate_workload(random: &mut Rng) -> Workload {
    let (has_shapes, order) = (random.bool(), random.u8(..3));
    let sizes = Vec::from_iter((1..=random.u64(1..6)).map(|grid| {
        let (name, grid) = (KERNEL_NAMES[random.usize(..3)], grid * u64::from(has_shapes));
        let duration_ns = random.u64(2000..4000) << random.u32(..14);
        (Launch { name, grid, duration_ns, gap_ns: 1000 }, 1 << random.u32(..7))
    }));
    let mut launches = Vec::from_iter(
        sizes.iter().flat_map(|&(launch, count)| (0..count).map(move |index| (index, launch))),
    );
    match order {
        0 => {}
        1 => launches.sort_by_key(|(index, _)| *index),
        _ => random.shuffle(&mut launches),
    }
    vec![launches.into_iter().map(|(_, launch)| launch).collect(); random.usize(1..4)]
}

fn sum_device_ns(launches: &[Launch]) -> u64 {
    launches.iter().map(|launch| launch.duration_ns).sum()
}

/// Scales a random subset of the launches, and perhaps reorders them or adds tiny ones.
fn mutate_workload(workload: &mut Workload, random: &mut Rng) {
    let (pattern, factor) = (random.u8(..6), 10f64.powf(random.f64() * 2.0 - 1.0));
    let (chosen_rank, period) = (random.usize(..workload.len()), random.usize(2..40));
    for (rank, launches) in workload.iter_mut().enumerate() {
        let (count, mean_ns) = (launches.len(), sum_device_ns(launches) / launches.len() as u64);
        for (index, launch) in launches.iter_mut().enumerate() {
            let is_changed = match pattern {
                0 => true,
                1 => index * 10 >= count * 7,
                2 => index % period == 0,
                3 => launch.duration_ns >= mean_ns,
                4 => launch.duration_ns < mean_ns,
                _ => rank == chosen_rank,
            };
            if is_changed {
                launch.duration_ns = (launch.duration_ns as f64 * factor).max(100.0) as u64;
            }
        }
        match random.u8(..4) {
            0 => random.shuffle(launches),
            1 => launches.extend([Launch { duration_ns: 2000, gap_ns: 0, ..launches[0] }; 30]),
            _ => {}
        }
    }
}

/// `run_count` copies, each of which is off by up to 2% as a whole, and by 5% more in each launch.
fn add_noise(workload: &Workload, run_count: usize, random: &mut Rng) -> Vec<Workload> {
    let mut runs = vec![workload.clone(); run_count];
    for run in &mut runs {
        let bias = 0.98 + random.f64() * 0.04;
        for launch in run.iter_mut().flatten() {
            let factor = bias * (0.95 + random.f64() * 0.1);
            launch.duration_ns = (launch.duration_ns as f64 * factor) as u64;
        }
    }
    runs
}

#[test]
fn verdict_and_gate_follow_the_total() {
    let (mut regression_count, mut gain_count) = (0, 0);
    for seed in 0..SEED_COUNT {
        let random = &mut Rng::with_seed(seed);
        let original = generate_workload(random);
        let mut mutated = original.clone();
        (0..random.u8(1..3)).for_each(|_| mutate_workload(&mut mutated, random));
        // Each fifth case is scaled to the boundary that the gate must catch.
        let sum_ranks = |run: &Workload| run.iter().map(|it| sum_device_ns(it) as f64).sum::<f64>();
        let run_count = if seed % 5 == 1 { 2 } else { 1 };
        let [before, mut after] = [&original, &mutated].map(|it| add_noise(it, run_count, random));
        let mean_total =
            |runs: &[Workload]| runs.iter().map(sum_ranks).sum::<f64>() / run_count as f64;
        if seed % 5 == 0 {
            let factor = 1.25 * mean_total(&before) / mean_total(&after);
            for launch in after.iter_mut().flatten().flatten() {
                launch.duration_ns = (launch.duration_ns as f64 * factor).ceil() as u64;
            }
        }
        let expected_change = mean_total(&after) / mean_total(&before) - 1.0;

        let diff = compare(&before, &after);
        let (total, failures) =
            (diff.get_total(Quantity::DeviceWork).unwrap(), list_failures(&diff));
        assert!((diff.device_change - expected_change).abs() < 1e-3, "seed {seed}: {total:?}");
        let row_sum: u64 = diff.rows.iter().map(|row| row.time.after.total_ns).sum();
        assert!(row_sum.abs_diff(total.after) <= 3, "seed {seed}: {row_sum} and {total:?}");
        let parts = diff.rows.iter().flat_map(|row| {
            let shapes = row.shapes.iter().map(|it| it.time);
            shapes.chain(row.ranks.iter().map(|it| it.time)).chain([row.time])
        });
        let verdicts = parts.map(|it| (it.verdict, it.before.total_ns, it.after.total_ns));
        for (verdict, before, after) in verdicts.chain([(total.verdict, total.before, total.after)])
        {
            let is_consistent = match verdict {
                Verdict::Slower => after > before,
                Verdict::Faster => after < before,
                Verdict::Same => before.max(after) as f64 <= before.min(after) as f64 * 1.2,
                _ => true,
            };
            assert!(is_consistent, "seed {seed}: {verdict:?} from {before} to {after}");
        }
        if expected_change >= 0.25 {
            regression_count += 1;
            assert!(
                failures.iter().any(|it| it.starts_with("device work")),
                "seed {seed}: {total:?}"
            );
        }
        // A job whose slowest rank takes longer has gained nothing, whatever the sum of its ranks.
        let active_time = diff.get_total(Quantity::ActiveTime).unwrap();
        if expected_change <= 0.0
            && (original.len() == 1 || active_time.after <= active_time.before)
        {
            gain_count += 1;
            assert_eq!(failures, [""; 0], "seed {seed}");
        }
    }
    assert!(regression_count >= 40 && gain_count >= 30, "{regression_count}, {gain_count}");
}

fn repeat_launch(name: &'static str, grid: u64, duration_us: u64, count: usize) -> Vec<Launch> {
    vec![Launch { name, grid, duration_ns: duration_us * 1000, gap_ns: 1000 }; count]
}

#[test]
fn change_in_some_launches_is_not_noise() {
    let launches = |duration_us, count| repeat_launch("gemm", 0, duration_us, count);
    let sweep = |slower_from: u32| {
        (0..8)
            .flat_map(|size| launches(100 << (size + u32::from(size >= slower_from)), 50))
            .collect()
    };
    let stalls = [launches(10_000, 1), launches(100, 99)].concat().repeat(30);
    let prefill = |duration_us| [launches(duration_us, 100), launches(100, 900)].concat();
    for (case, before, after) in [
        ("phase", launches(100, 1000), [launches(100, 700), launches(1000, 300)].concat()),
        ("prefill", prefill(10_000), prefill(20_000)),
        ("stalls", launches(100, 3000), stalls),
        ("sweep", sweep(8), sweep(6)),
    ] {
        let diff = compare(&[vec![before]], &[vec![after]]);
        assert_eq!(diff.rows[0].time.verdict, Verdict::Slower, "{case}: {:?}", diff.rows[0]);
    }
}

#[test]
fn single_stall_is_noise() {
    let (before, mut after) =
        (repeat_launch("gemm", 0, 100, 500), repeat_launch("gemm", 0, 100, 500));
    after[123].duration_ns *= 60;
    let diff = compare(&[vec![before]], &[vec![after]]);
    assert_eq!((diff.rows[0].time.verdict, list_failures(&diff).len()), (Verdict::Same, 0));
}

#[test]
fn changed_shape_and_rank_are_identified() {
    let token = |large_us| {
        [repeat_launch("matvec", 64, 100, 28), repeat_launch("matvec", 4096, large_us, 1)].concat()
    };
    let before = vec![token(5000).repeat(6); 8];
    let mut after = before.clone();
    after[5] = token(7500).repeat(6);
    let diff = compare(&[before], &[after]);
    let shapes =
        diff.rows[0].shapes.iter().map(|it| (it.shape.as_deref().unwrap(), it.time.verdict));
    assert_eq!(
        Vec::from_iter(shapes),
        [("grid 4096", Verdict::Slower), ("grid 64", Verdict::Same)]
    );
    let slower_ranks = diff.ranks.iter().filter(|it| it.time.verdict == Verdict::Slower);
    assert_eq!(Vec::from_iter(slower_ranks.map(|it| it.rank)), [5]);
    assert!(diff.device_change < 0.05);
    assert!(list_failures(&diff).iter().any(|it| it.contains("rank 5 at +32.1%")));
}

#[test]
fn kernels_with_changed_hashes_are_paired_by_position_and_count() {
    let run = |kernels: &[(&'static str, u64, usize)]| {
        let launches =
            kernels.iter().flat_map(|&(name, us, count)| repeat_launch(name, 1, us, count));
        [vec![launches.collect()]]
    };
    let list_pairs = |after: &[Workload]| {
        let before =
            [("main#cccccccc", 400, 20), ("main#bbbbbbbb", 200, 30), ("main#aaaaaaaa", 100, 30)];
        let rows = compare(&run(&before), after).rows.into_iter();
        Vec::from_iter(rows.map(|row| {
            format!("{} {} {:?}", row.previous_name.unwrap_or_default(), row.name, row.time.verdict)
        }))
    };
    let edited =
        [("main#11111111", 200, 20), ("main#bbbbbbbb", 200, 30), ("main#22222222", 150, 30)];
    assert_eq!(
        list_pairs(&run(&edited)),
        [
            "main#cccccccc main#11111111 Faster",
            "main#aaaaaaaa main#22222222 Slower",
            " main#bbbbbbbb Same"
        ]
    );
    assert_eq!(
        list_pairs(&run(&edited[1..])),
        [" main#cccccccc Gone", "main#aaaaaaaa main#22222222 Slower", " main#bbbbbbbb Same"]
    );
}

#[test]
fn several_runs_use_their_spread_and_leave_out_an_outlier() {
    let runs = |durations_us: &[u64]| {
        Vec::from_iter(durations_us.iter().map(|&us| vec![repeat_launch("gemm", 1, us, 20)]))
    };
    let judge = |before: &[u64], after: &[u64]| {
        let diff = compare(&runs(before), &runs(after));
        (diff.rows[0].time.verdict, list_failures(&diff).is_empty(), diff.after.outlier_count)
    };
    assert_eq!(judge(&[1000], &[1100]), (Verdict::Slower, false, 0));
    assert_eq!(judge(&[900, 1000, 1100], &[1000, 1100, 1200]), (Verdict::Same, true, 0));
    assert_eq!(judge(&[1000], &[1030]), (Verdict::Same, true, 0));
    assert_eq!(judge(&[999, 1000, 1001], &[1029, 1030, 1031]), (Verdict::Slower, true, 0));
    assert_eq!(judge(&[990, 1000, 1010], &[1000, 3000, 1010]), (Verdict::Same, true, 1));
    assert_eq!(judge(&[990, 1000, 1010], &[1100, 3000, 1110]), (Verdict::Slower, false, 1));
    assert_eq!(judge(&[700, 1300], &[1000, 1600]), (Verdict::Uncertain, false, 0));
}

#[test]
fn slower_host_fails_the_gate() {
    let run = |gap_ns| [vec![vec![Launch { gap_ns, ..repeat_launch("gemm", 1, 900, 1)[0] }; 100]]];
    let failures = list_failures(&compare(&run(100_000), &run(200_000)));
    assert_eq!(failures, ["active time at +9.9% exceeds the threshold of +5.0%"]);
}
