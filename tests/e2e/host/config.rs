//! Settings from a TOML file.

use prof_testkit::Run;
use prof_testkit::opencl::workload;

use crate::sandbox;

#[test]
fn a_file_sets_up_the_whole_run_and_flags_override_it() {
    let sandbox = sandbox();
    sandbox.write("project/build/marker", "");
    let config = format!(
        "command = ['sh', '-c', 'echo $A $B; ls; exec $0 9 >/dev/null', {:?}]\n\
         working_directory = 'build'\noutput = 'from-file.prof'\nbackends = ['opencl']\n\n\
         [environment]\nA = 'file'\nB = 2\n\n[options.opencl]\ndevice_times = false\n",
        workload("cl_launch_storm")
    );
    sandbox.write("project/prof.toml", config);
    let timed = |capture| {
        sandbox.prof(&["report", "--json", capture]).run().success().json()["kernels"][0]["timed"]
            .clone()
    };

    assert_eq!(
        sandbox.prof(&["run", "-c", "project/prof.toml"]).run().success().stdout,
        "file 2\nmarker\n"
    );
    assert_eq!(timed("project/from-file.prof"), 0);

    let flags = [
        "run",
        "-c",
        "project/prof.toml",
        "-o",
        "flag.prof",
        "-e",
        "A=flag",
        "--set",
        "opencl.device_times=true",
    ];
    assert_eq!(sandbox.prof(&flags).run().success().stdout, "flag 2\nmarker\n");
    assert_eq!(timed("flag.prof"), 10);
}

#[test]
fn a_bad_file_gets_its_line_and_a_suggestion() {
    let sandbox = sandbox();
    for (text, message) in [
        (
            "force = true\nbackend = ['opencl']",
            "p.toml:2: unknown key `backend`; did you mean `backends`?",
        ),
        (
            "[options.opencl]\n\ndevise_times = true",
            "p.toml:3: `opencl` has no option `devise_times`; did you mean",
        ),
        ("\n\noutput = 'unclosed", "p.toml:3:"),
    ] {
        sandbox.write("p.toml", text);
        sandbox.prof(&["run", "-c", "p.toml", "true"]).run().status(125).stderr_has(message);
    }
    sandbox
        .prof(&["run", "-c", "none.toml", "true"])
        .run()
        .status(125)
        .stderr_has("none.toml: No such file");
}
