//! The rank files of different jobs never mix.

use std::fs;
use std::process::Stdio;

use prof_testkit::{Finished, Run, Sandbox, wait_until};
use serde_json::{Value, json};

use crate::sandbox;

/// The names of a launcher's rank, size and job id.
type Launcher = [&'static str; 3];

const TORCHRUN: Launcher = ["RANK", "WORLD_SIZE", "TORCHELASTIC_RUN_ID"];
const SLURM: Launcher = ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_ID"];
const FLUX: Launcher = ["FLUX_TASK_RANK", "FLUX_JOB_SIZE", "FLUX_JOB_ID"];
const PALS: Launcher = ["PALS_RANKID", "PALS_LOCAL_SIZE", "PALS_APID"];
const FORCE: [&str; 3] = ["--force", "-o", "job.prof"];

/// Starts `ranks` one after another, and ends them together. `argument` has `#` for the rank.
fn run_job(
    sandbox: &Sandbox,
    (launcher, size, id): (Launcher, u32, &str),
    ranks: &[u32],
    flags: &[&str],
    argument: &str,
) {
    let start_rank = |rank: &u32| {
        let _ = fs::remove_file(sandbox.path("started"));
        let mut command = sandbox.prof(&["run", "-q"]);
        command.args(flags).args(["sh", "-c", ": >started; read line; true"]);
        command.arg(argument.replace('#', &rank.to_string()));
        command.envs(launcher.into_iter().zip([rank.to_string(), size.to_string(), id.into()]));
        let child = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        wait_until("the rank has started", || sandbox.path("started").exists());
        child
    };
    for mut rank in Vec::from_iter(ranks.iter().map(start_rank)) {
        assert!(rank.wait().unwrap().success());
    }
}

#[track_caller]
fn assert_ranks(sandbox: &Sandbox, job: &str, found: Value, missing: Value) -> Finished {
    let run = sandbox.prof(&["report", "--json", job]).run().success();
    let report = run.json();
    let ranks = report["captures"].as_array().unwrap().iter().map(|it| it["rank"].clone());
    assert_eq!(
        (Value::from_iter(ranks), &report["missing_ranks"]),
        (found, &missing),
        "{}",
        run.stderr
    );
    run
}

#[test]
fn a_launchers_job_id_decides_whatever_the_commands() {
    for launcher in [SLURM, FLUX, PALS] {
        let sandbox = sandbox();
        run_job(&sandbox, (launcher, 3, "7"), &[0, 1, 2], &FORCE, "a");
        run_job(&sandbox, (launcher, 3, "8"), &[0], &FORCE, "a");
        run_job(&sandbox, (launcher, 3, "8"), &[2], &FORCE, "another program");
        assert_ranks(&sandbox, "job.prof", json!([0, 2]), json!([1]))
            .stderr_has("left out job.rank1.prof: it is from a job with another id");
    }
}

#[test]
fn without_a_job_id_the_command_and_the_time_decide() {
    let (sandbox, job) = (sandbox(), (TORCHRUN, 3, "none"));
    run_job(&sandbox, job, &[0, 1, 2], &FORCE, "--device=# --port=900# --size=100");
    assert_eq!(assert_ranks(&sandbox, "job.prof", json!([0, 1, 2]), json!([])).stderr, "");
    run_job(&sandbox, job, &[0, 1], &FORCE, "--device=# --port=900# --size=200");
    assert_ranks(&sandbox, "job.prof", json!([0, 1]), json!([2])).stderr_has("another command");
    // Longer than the gap that two ranks of one job may have.
    std::thread::sleep(std::time::Duration::from_millis(2100));
    run_job(&sandbox, job, &[0], &FORCE, "--device=# --port=900# --size=200");
    assert_ranks(&sandbox, "job.prof", json!([0]), json!([1, 2]))
        .stderr_has("left out job.rank1.prof: it is from an earlier job");
}

#[test]
fn of_a_single_run_and_a_job_with_one_name_the_later_is_read() {
    let sandbox = sandbox();
    let run_alone = || sandbox.prof(&["run"]).args(FORCE).arg("true").run().success();
    run_alone();
    run_job(&sandbox, (TORCHRUN, 2, "none"), &[0, 1], &FORCE, "a");
    assert_ranks(&sandbox, "job.prof", json!([0, 1]), json!([])).stderr_has("left out job.prof");
    run_alone();
    assert_ranks(&sandbox, "job.prof", json!([null]), json!([])).stderr_has("left out job.rank1");
}

#[test]
fn all_ranks_of_a_job_choose_the_same_default_name() {
    for launcher in [TORCHRUN, SLURM] {
        let sandbox = sandbox();
        sandbox.prof(&["run", "sh", "-c", ""]).run().success();
        run_job(&sandbox, (launcher, 2, "1"), &[0, 1], &[], "#");
        run_job(&sandbox, (launcher, 4, "2"), &[3, 0, 2, 1], &[], "#");
        run_job(&sandbox, (launcher, 4, "3"), &[1, 0, 3, 2], &[], "#");
        sandbox.prof(&["run", "sh", "-c", ""]).run().success();
        let (single, four) = (json!([null]), json!([0, 1, 2, 3]));
        let names = ["sh.prof", "sh.2.prof", "sh.3.prof", "sh.4.prof", "sh.5.prof"];
        for (name, ranks) in names.iter().zip([&single, &json!([0, 1]), &four, &four, &single]) {
            assert_eq!(assert_ranks(&sandbox, name, ranks.clone(), json!([])).stderr, "");
        }
    }
}

#[test]
fn an_empty_or_corrupt_rank_file_costs_that_rank_only() {
    let sandbox = sandbox();
    run_job(&sandbox, (SLURM, 3, "1"), &[0, 1, 2], &FORCE, "a");
    let mut corrupt = fs::read(sandbox.path("job.rank1.prof")).unwrap();
    corrupt[100] ^= 1;
    for bytes in [&b""[..], b"something else entirely", &corrupt] {
        sandbox.write("job.rank1.prof", bytes);
        assert_ranks(&sandbox, "job.prof", json!([0, 2]), json!([1])).stderr_has("job.rank1.prof");
    }
}

#[test]
fn a_slurm_step_of_one_task_is_no_job_even_with_the_variables_of_pals() {
    let sandbox = sandbox();
    let variables = [("SLURM_PROCID", "0"), ("SLURM_STEP_NUM_TASKS", "1"), ("PALS_RANKID", "0")];
    sandbox.prof(&["run", "true"]).envs(variables).run().success();
    assert!(sandbox.path("true.prof").exists());
}
