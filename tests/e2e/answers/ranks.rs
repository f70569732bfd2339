use prof_answerkit::readers::perfetto;
use prof_answerkit::scripted_as;
use prof_answerkit::workloads::{cl_steady_mpi, mpirun};
use prof_testkit::Finished;
use prof_testkit::opencl::Pocl;
use serde_json::json;

use super::*;

const JOB: &str = "job.prof";

fn run_job(sandbox: &Sandbox, ranks: u32, flags: &[&str], percent: &str) -> Finished {
    let mut job = mpirun(sandbox, ranks);
    job.args([crate::PROF, "run", "--force", "-o", JOB]).args(flags).arg("--").arg(cl_steady_mpi());
    Pocl::System.select(&mut job).args([percent, "20"]).run().success()
}

/// Each rank is on a host of its own, whose clock began at another time, and has the same pid.
fn scripted_job(play: impl Fn(&mut Script, u32)) -> Sandbox {
    let sandbox = sandbox();
    for rank in 0..4 {
        let describe = |run: &mut prof_capture::RunInfo| {
            (run.rank, run.host) = (Some(rank), format!("node{rank}"));
            run.settings = json!({"world_size": 4});
            run.start_unix_ns += u64::from(rank) * 7000;
        };
        scripted_as(&sandbox.path(format!("job.rank{rank}.prof")), describe, |it| play(it, rank));
    }
    sandbox
}

#[test]
fn open_mpi_ranks_are_read_together() {
    let sandbox = sandbox();
    let run = run_job(&sandbox, 4, &[], "100");
    assert_eq!(run.stderr.matches("prof report job.prof").count(), 1, "{}", run.stderr);
    let job = report(&sandbox, &[JOB]);
    assert_eq!(each(&job["captures"], "rank"), [0, 1, 2, 3]);
    assert_eq!(row(&job["kernels"], "slow_bump")["count"], 80);
    exports::assert_all_agree(&sandbox, JOB);

    // The ranks meet after each round, so aligned clocks put no round before the last one's end.
    let rounds = "SELECT count(*) FILTER (first_start < previous_end), count(*) FROM (\
        SELECT min(start_ns) AS first_start, lag(max(end_ns)) OVER (ORDER BY round) AS previous_end FROM (\
        SELECT *, row_number() OVER (PARTITION BY rank ORDER BY start_ns) AS round FROM 'e.parquet' \
        WHERE name = 'slow_bump') GROUP BY round)";
    assert_eq!(prof_answerkit::readers::duckdb(&sandbox, &[rounds]).results[0], json!([[0, 20]]));
    assert_eq!(each(&report(&sandbox, &["--ranks", "1,3", JOB])["captures"], "rank"), [1, 3]);

    let manual =
        std::fs::read_to_string(prof_testkit::repository().join("docs/exports.md")).unwrap();
    let query = manual.split("```").find_map(|block| block.strip_prefix("sql")).unwrap();
    let spread =
        prof_answerkit::readers::duckdb(&sandbox, &[&query.replace("job.parquet", "e.parquet")]);
    let own =
        spread.results[0].as_array().unwrap().iter().find(|row| row[0] == "slow_bump").unwrap();
    assert_eq!(own[3], row(&job["kernels"], "slow_bump")["spread"]["max_capture"]);

    // Ranks 0 and 3 keep their files from the first run.
    run_job(&sandbox, 4, &["--ranks", "1-2"], "100");
    let some = sandbox
        .prof(&["report", "--json", JOB])
        .run()
        .success()
        .stderr_has("left out job.rank0.prof")
        .json();
    assert_eq!(
        (each(&some["captures"], "rank"), &some["missing_ranks"]),
        (vec![json!(1), json!(2)], &json!([]))
    );
}

#[test]
fn the_variables_of_torchrun_and_srun_make_a_job_too() {
    for (rank, size) in [("RANK", "WORLD_SIZE"), ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")] {
        let sandbox = sandbox();
        for index in ["0", "1"] {
            let mut run = sandbox.prof(&["run", "-o", JOB, "--", "true"]);
            let run = run.env(rank, index).env(size, "2").run().success();
            assert_eq!(run.stderr.is_empty(), index == "1", "{}", run.stderr);
        }
        assert_eq!(each(&report(&sandbox, &[JOB])["captures"], "rank"), [0, 1]);
    }
}

#[test]
fn a_real_slow_rank_is_named() {
    let sandbox = sandbox();
    let is_named = |percent| {
        run_job(&sandbox, 2, &["-q"], percent);
        prof(&sandbox, &["report", JOB]).contains("Rank 1 on ")
    };
    // On a loaded machine any rank may be slow.
    assert!((0..10).any(|_| is_named("190")));
    assert!((0..10).any(|_| !is_named("100")));
}

#[test]
fn hosts_are_aligned_by_their_wall_clocks_and_keep_their_own_processes() {
    let sandbox = scripted_job(|script, rank| script.kernel("step", 0, 1000 * u64::from(rank + 1)));
    export(&sandbox, "perfetto", "e.pftrace", JOB);
    let starts = "SELECT process.name, ts - (SELECT min(ts) FROM slice) FROM slice JOIN thread_track ON track_id = \
                  thread_track.id JOIN thread USING (utid) JOIN process USING (upid) ORDER BY ts";
    let expected =
        (0..4).map(|rank| json!([format!("scripted (rank {rank} on node{rank})"), rank * 7000]));
    assert_eq!(perfetto(&sandbox, "e.pftrace", &[starts]).results[0], Value::from_iter(expected));
    let spread =
        json!({"min_total_ns": 1000, "min_capture": 0, "max_total_ns": 4000, "max_capture": 3});
    assert_eq!(report(&sandbox, &[JOB, "./job.rank2.prof"])["kernels"][0]["spread"], spread);
}

#[test]
fn a_rank_that_waits_in_a_collective_is_not_the_slow_one() {
    const ALL_REDUCE: &str = "ncclDevKernel_Generic(ncclDevComm*)";
    let job = |late_ns: u64, is_on_the_host: bool| {
        let sandbox = scripted_job(|script, rank| {
            let own_ns = if rank == 2 { late_ns } else { 0 };
            for _ in 0..50 {
                script.host(if is_on_the_host { own_ns } else { 0 });
                script.kernel("step", 0, 1_000_000 + if is_on_the_host { 0 } else { own_ns });
                // The others' devices are then the busier ones.
                script.kernel(ALL_REDUCE, 0, 100_000 + late_ns - own_ns);
                script.wait();
            }
        });
        report(&sandbox, &[JOB])["advice"].clone()
    };
    for is_on_the_host in [false, true] {
        let advice = job(2_000_000, is_on_the_host);
        assert_eq!(each(&advice, "summary"), ["Rank 2 on node2 is slower than the others"]);
        assert_eq!(advice[0]["saving_ns"], 100_000_000);
    }
    assert_eq!(job(0, false), json!([]));
}

#[test]
fn a_missing_rank_gets_a_plain_message() {
    let sandbox = scripted_job(|script, _| script.kernel("step", 0, 1000));
    std::fs::remove_file(sandbox.path("job.rank2.prof")).unwrap();
    assert!(prof(&sandbox, &["report", JOB]).contains("No capture was found for rank 2"));
    let export = ["export", "--format", "jsonl", "-o", "-", JOB];
    sandbox.prof(&export).run().success().stderr_has("no capture was found for rank 2");
    sandbox.prof(&["report", "--ranks", "9", JOB]).run().status(1).stderr_has("--ranks");
    assert_eq!(report(&sandbox, &["job.rank1.prof"])["missing_ranks"], json!([]));
}
