//! roctx marks and ranges, from AMD's own library.

use prof_amdkit::{Rocm, workload};
use prof_testkit::Run;

use super::machine::{Machine, number, text};
use super::programs::PYTHON;

const ROCTX: &str = "libroctx64.so.4";

#[test]
fn ranges_nest_cross_threads_and_are_projected_on_to_the_device() {
    for rocm in Rocm::with_extras() {
        let machine = Machine::new(1);
        let libraries = [ROCTX.as_ref(), &*rocm.hip_test_library(), &*rocm.hip_library()];
        machine.profile(&[], rocm.build("roctx_test", "roctx_test.c", &libraries)).run().success();
        let events = machine.events();
        let names =
            |kind| events.of(kind).iter().map(|event| text(event, "name")).collect::<Vec<_>>();
        assert_eq!(names("range"), ["outer", "inner", "across threads"]);
        assert_eq!(names("mark"), ["halfway"]);

        // The third of the four launches is made while paused.
        let kernels = events.named("kernel", "reverse_20us");
        let ranges: Vec<_> = kernels.iter().map(|kernel| kernel["range"].as_str()).collect();
        assert_eq!(ranges, [Some("outer"), Some("inner"), None]);
        let report = machine.sandbox.report();
        assert!(report["unfinished"][0].is_null() && report["losses"][0].is_null(), "{report}");
        let notes = report["notes"].as_array().unwrap().iter().map(|note| text(note, "text"));
        assert_eq!(Vec::from_iter(notes), ["the program paused recording"]);
        let inner =
            report["ranges"].as_array().unwrap().iter().find(|range| range["name"] == "inner");
        assert!(number(inner.unwrap(), "device_ns").abs_diff(20_000) <= 10);
    }
}

#[test]
fn ranges_are_heard_through_ctypes() {
    let machine = Machine::new(1);
    let files = [
        workload("python_test.py"),
        Rocm::V6_3.hip_test_library(),
        Rocm::Debian13.libraries().join(ROCTX),
    ];
    machine.profile(&[], PYTHON).args(files).run().success();
    assert_eq!(machine.events().named("range", "from python").len(), 1);
}

#[test]
fn a_missing_library_is_searched_for_only_after_a_load() {
    let program = Rocm::V7_2.build("roctx_late", "roctx_late.c", &[]);
    let count_lookups = |range_count: usize| {
        let machine = Machine::new(1);
        let mut command = machine.profile(&[], "env");
        command.arg("LD_DEBUG=symbols").arg(&program).arg(range_count.to_string());
        let run = command.arg(Rocm::V7_2.libraries().join(ROCTX)).run().success();
        assert_eq!(machine.events().of("range").len(), range_count + 2);
        run.stderr.matches("symbol=roctxRangeP").count()
    };
    let lookup_count = count_lookups(5);
    assert!(lookup_count > 0);
    assert_eq!(count_lookups(200), lookup_count);
}
