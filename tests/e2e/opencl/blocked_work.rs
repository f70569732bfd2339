//! Commands that stay pending cost the program nothing, and hide no finished ones.

use prof_testkit::Run;
use prof_testkit::opencl::{Pocl, library, workload};

use super::{counts, number};
use crate::sandbox;

#[test]
fn driver_queries_do_not_grow_with_pending_commands() {
    let sandbox = sandbox();
    let mut command = sandbox.profile(&["-q"], workload("cl_blocked"));
    Pocl::System.select(command.args(["queries", "2000"]));
    let output = command.env("OPENCL_LAYERS", library("cl_test_layer")).run();
    // One scan of the pending commands would exceed it.
    assert!(number(&output.json(), "event_queries") < 2000, "{output:?}");
    assert_eq!(counts(&sandbox.report(), "kernels")["bump"], 41);
}

#[test]
fn a_wait_collects_its_dependencies_among_blocked_commands_of_another_queue() {
    let sandbox = sandbox();
    for pocl in Pocl::ALL {
        pocl.select(sandbox.profile(&["-q"], workload("cl_blocked")).args(["chain", "100"])).run();
        assert_eq!(counts(&sandbox.report(), "kernels")["bump"], 100, "{pocl:?}");
    }
}
