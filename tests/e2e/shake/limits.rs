//! Low `ulimit`s. Full disks and `ulimit -f` are in `host::space`.

use std::fs;

use prof_testkit::Run;
use prof_testkit::opencl::workload;

use super::as_root;
use crate::opencl::assert_complete;
use crate::{PROF, sandbox};

#[test]
fn few_descriptors_a_small_stack_and_little_address_space_are_enough() {
    let sandbox = sandbox();
    for limit in ["-n 16", "-s 512", "-v 1500000"] {
        let script = format!(r#"ulimit {limit}; exec "$0" run --force -o capture.prof "$1" 2000"#);
        let mut command = sandbox.command("bash");
        command.args(["-c", &script, PROF]).arg(workload("cl_launch_storm"));
        // PoCL's needs grow with the number of cores.
        let own = command.env("POCL_MAX_PTHREAD_COUNT", "2").run().success().json();
        assert_complete(&sandbox.report(), &own);
    }
}

#[test]
fn when_prof_itself_does_not_fit_it_says_so_and_leaves_nothing() {
    let sandbox = sandbox();
    for descriptors in 4..12 {
        let script =
            format!(r#"ulimit -n {descriptors}; exec "$0" run -o c{descriptors}.prof true"#);
        let run = sandbox.command("bash").args(["-c", &script, PROF]).run();
        let has_capture = sandbox.path(format!("c{descriptors}.prof")).exists();
        assert_eq!(has_capture, run.status == 0, "{run:?}");
        assert!(
            has_capture || (run.status >= 125 && run.stderr.contains("Too many open files")),
            "{run:?}"
        );
        assert_eq!(sandbox.path("spool").read_dir().unwrap().count(), 0, "{run:?}");
    }
}

/// The limit does not bind root, and counts all of a user's processes, so this is a user that has none.
/// It admits `prof`, its signal monitor, the program and PoCL's worker.
#[test]
fn with_no_thread_to_spare_all_awaited_work_is_still_recorded() {
    let sandbox = sandbox();
    fs::copy(workload("cl_launch_storm"), sandbox.path("storm")).unwrap();
    let user = fastrand::u32(200_000..2_000_000);
    let script = format!(
        r#"cp "$0" prof; chmod 1777 . spool; mkdir home; chown {user} home; owner=$(stat -c %u .); chown 0 .
        as_user="setpriv --reuid {user} --regid {user} --clear-groups env HOME=$PWD/home POCL_MAX_PTHREAD_COUNT=1"
        $as_user ./storm 1 >/dev/null && $as_user prlimit --nproc=4 ./prof run -o capture.prof ./storm 2000
        status=$?; chown -R $owner .; exit $status"#
    );
    let own = as_root(&sandbox, &script).run().success().stderr_has("no thread could start").json();
    assert_complete(&sandbox.report(), &own);
}
