//! The join of replayed runs. Each value says which launch of which run it came from.

use prof_answerkit::Count;
use prof_capture::join_replays;
use serde_json::json;

use super::*;

/// Gives the differences, and each kernel's name and counters in order of time.
fn joined(runs: &[&[&str]]) -> (Vec<String>, Vec<Value>) {
    let sandbox = sandbox();
    let paths = Vec::from_iter((0..runs.len()).map(|run| sandbox.path(format!("{run}.prof"))));
    for (run, kernels) in runs.iter().enumerate() {
        scripted(&paths[run], |script| {
            for (launch, kernel) in kernels.iter().enumerate() {
                let own = (&*format!("Pass{run}"), Count::Number(launch as u64));
                script.measured_kernel(kernel, &[own, ("Shared", Count::Real(run as f64))]);
            }
        });
    }
    let differences = join_replays(&paths[0], &paths[1..]).unwrap();
    assert_eq!(each(&report(&sandbox, &["0.prof"])["notes"], "text"), differences);
    let kernels = events(&sandbox, &["0.prof"]).into_iter().filter(|it| it["kind"] == "kernel");
    (differences, kernels.map(|it| json!([it["name"], it["counters"]])).collect())
}

#[test]
fn equal_runs_give_every_launch_its_own_values_from_each() {
    // Enough for several chunks.
    let kernels = ["a", "b", "a"].repeat(3000);
    let (differences, found) = joined(&[&kernels, &kernels, &kernels]);
    assert_eq!((differences.len(), found.len()), (0, kernels.len()));
    for (at, found) in found.iter().enumerate() {
        assert_eq!(
            *found,
            json!([kernels[at], {"Pass0": at, "Pass1": at, "Pass2": at, "Shared": 0.0}])
        );
    }
}

#[test]
fn a_kernel_whose_launches_differ_is_left_out_and_named() {
    let cases: [(&[&str], &str, [bool; 4]); 3] = [
        (
            &["same", "a", "b", "a", "a"],
            "of a are left out: it was launched 3 time(s), and 2",
            [true, false, true, false],
        ),
        (&["same", "a", "a", "b"], "of a are left out: the order", [true, false, true, false]),
        (
            &["same", "a", "b", "a", "new"],
            "of new are left out: it was launched 1 time(s), and 0",
            [true; 4],
        ),
    ];
    for (second, difference, expected) in cases {
        let (differences, found) = joined(&[&["same", "a", "b", "a"], second]);
        assert!(differences.len() == 1 && differences[0].contains(difference), "{differences:?}");
        assert_eq!(Vec::from_iter(found.iter().map(|it| it[1].get("Pass1").is_some())), expected);
    }
}

/// rocprofv3's passes are joined in the same way, and its files can say anything of a launch.
#[test]
fn sizes_and_racing_threads_or_processes_are_never_joined() {
    // A process, a thread, a grid and a start.
    type Launches = &'static [(u32, u32, u32, u32)];
    const IN_TURN: Launches = &[(1, 1, 64, 10), (1, 2, 64, 20), (3, 3, 64, 30)];
    const RACING: Launches = &[(1, 1, 64, 10), (1, 2, 128, 20), (1, 1, 64, 30)];
    const TWINS: Launches = &[(1, 1, 64, 10), (2, 2, 64, 20), (1, 1, 64, 30), (2, 2, 64, 40)];
    let cases: [(Launches, Launches, &str); 6] = [
        (IN_TURN, IN_TURN, ""),
        (IN_TURN, &[(1, 1, 64, 10), (1, 2, 65, 20), (3, 3, 64, 30)], "grids"),
        (IN_TURN, &[(1, 1, 64, 10), (1, 1, 64, 20), (3, 3, 64, 30)], "other threads or processes"),
        (IN_TURN, &[(1, 2, 64, 10), (1, 1, 64, 20), (3, 3, 64, 30)], "at once"),
        (RACING, RACING, "at once"),
        (TWINS, TWINS, "at once"),
    ];
    for (first, second, difference) in cases {
        let sandbox = sandbox();
        for (pass, launches) in [(1, first), (2, second)] {
            let row = |(at, (pid, tid, grid, start)): (usize, &(u32, u32, u32, u32))| {
                format!("{at},k,1,{pid},{tid},{grid},Pass{pass},{at},{start},{}\n", start + 5)
            };
            let header = "Dispatch_Id,Kernel_Name,Agent_Id,Process_Id,Thread_Id,Grid_Size,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp\n";
            let rows = String::from_iter(launches.iter().enumerate().map(row));
            sandbox.write(
                &format!("out/pmc_{pass}/{pass}_counter_collection.csv"),
                format!("{header}{rows}"),
            );
        }
        let notes = report(&sandbox, &["out"])["notes"].to_string();
        assert!(
            notes.contains(difference) && notes.contains("left out") != difference.is_empty(),
            "{notes}"
        );
        let found = each(&events(&sandbox, &["out"]).into(), "counters");
        let expected = |at| match difference {
            "" => json!({"Pass1": at, "Pass2": at}),
            _ => json!({"Pass1": at}),
        };
        assert_eq!(found, Vec::from_iter((0..first.len()).map(expected)));
    }
}
