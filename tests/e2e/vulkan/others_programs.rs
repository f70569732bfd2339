//! Programs that nobody here wrote.

use prof_testkit::vulkan::Stack;
use prof_testkit::{repository, runtime};

use super::run_validated;
use crate::opencl::{counts, number, of_kind, total};
use crate::sandbox;

#[test]
fn vkcube_has_a_draw_and_a_pass_in_each_frame() {
    let sandbox = sandbox();
    run_validated(&sandbox, Stack::OLD, &[], "xvfb-run", &["-a", "vkcube", "--c", "20"]);
    let report = sandbox.report();
    assert_eq!((total(&report, "kernels"), counts(&report, "commands")["RenderPass"]), (20, 20));
    assert_eq!(
        (counts(&report, "calls")["vkQueuePresentKHR"], of_kind(&sandbox.events(), "mark").len()),
        (20, 20)
    );

    run_validated(
        &sandbox,
        Stack::OLD,
        &["--frames", "5:8,18:30"],
        "xvfb-run",
        &["-a", "vkcube", "--c", "20"],
    )
    .stderr_has("frames 18:30, saw 20");
    let frames: Vec<u64> = of_kind(&sandbox.events(), "kernel")
        .into_iter()
        .map(|draw| number(draw, "frame"))
        .collect();
    assert_eq!(frames, [5, 6, 7, 18, 19]);
}

#[test]
fn ncnn_computes_the_same() {
    let (sandbox, script) = (sandbox(), repository().join("tests/workloads/vulkan/ncnn_net.py"));
    run_validated(
        &sandbox,
        Stack::OLD,
        &[],
        runtime("ncnn").join("bin/python"),
        &[script.to_str().unwrap()],
    );
    let report = sandbox.report();
    assert!(total(&report, "kernels") >= 3 && report["lost"] == 0, "{report}");
    assert_eq!(total(&report, "kernels"), counts(&report, "calls")["vkCmdDispatch"]);
}
