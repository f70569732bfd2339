use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::*;

#[test]
fn the_page_works_by_keyboard_and_pointer_in_light_and_dark() {
    let sandbox = sandbox_with(|script| {
        for round in 0..40 {
            script.kernel("common", 0, 400_000);
            if round % 20 == 10 {
                script.kernel("rare", 0, 10_000_000 + round * 100_000);
                script.call("next_call", 500);
            }
            script.wait();
            script.host(900_000);
        }
    });
    let seen = visit(&sandbox, CAPTURE, "tour");
    let has = |part: &str, text: &str| {
        assert!(
            seen[part].as_str().unwrap().contains(text),
            "no {text:?} in {part}: {}",
            seen[part]
        );
    };
    let [whole, zoomed, panned] = ["whole", "zoomed", "panned"]
        .map(|view| [0, 1].map(|edge| seen[view][edge].as_i64().unwrap()));
    assert!(zoomed[1] - zoomed[0] < (whole[1] - whole[0]) / 2 && panned[0] > zoomed[0], "{seen}");
    has("advice", "The device is idle while the host works");
    has("matches", "2 found");
    for text in ["rare", "11.0 ms", "4096 x 2", "Launched by launch"] {
        has("found", text);
    }
    assert_eq!(seen["bars"], 32);
    has("caller", "Launched rare");
    has("neighbour", "next_call");
    has("clicked", "Device 0, queue 0");
    assert_eq!(
        (&seen["byTotal"], &seen["byCount"]),
        (&json!(["rare", "common"]), &json!(["common", "rare"]))
    );
    assert!(seen["light"]["corner"] == 255 && seen["dark"]["corner"].as_u64() < Some(50));
    assert!(
        seen["light"]["colours"].as_u64() > Some(20) && seen["dark"]["colours"].as_u64() > Some(20)
    );
}

#[test]
fn names_stay_text_in_the_page() {
    let sandbox = sandbox();
    let describe = |run: &mut prof_capture::RunInfo| run.command = vec![AWKWARD_NAMES[1].into()];
    prof_answerkit::scripted_as(&sandbox.path(CAPTURE), describe, awkward);
    let seen = visit(&sandbox, CAPTURE, "read");
    assert_eq!(seen["tables"]["Kernels"], json!(AWKWARD_NAMES));
    assert_eq!((&seen["elements"], &seen["title"]), (&json!(2), &json!(AWKWARD_NAMES[1])));
}

#[test]
fn an_empty_page_and_a_summarised_one_say_what_they_are() {
    assert_eq!(
        visit(&sandbox_with(|_| ()), CAPTURE, "read")["remarks"],
        "There are no events to show."
    );
    let sandbox = sandbox_with(|script| (0..1_600_000).for_each(|_| script.call("poll", 50)));
    let remarks = visit(&sandbox, CAPTURE, "read")["remarks"].to_string();
    assert!(remarks.contains("summarised: of its 1,600,000 events"), "{remarks}");
    assert!(sandbox.path("page.html").metadata().unwrap().len() < 2 << 20);
}

#[test]
fn view_opens_a_browser_on_a_desktop_and_prints_the_path_over_ssh() {
    let sandbox = sandbox_with(|script| script.train(500));
    let opener = sandbox.write("bin/xdg-open", "#!/bin/sh\necho \"$1\" >>opened\n");
    fs::set_permissions(opener, fs::Permissions::from_mode(0o755)).unwrap();
    let view = |connection: &str| {
        let mut view = sandbox.prof(&["view", CAPTURE]);
        view.env_remove("BROWSER").env("PATH", sandbox.path("bin")).env("DISPLAY", ":9");
        view.env("SSH_CONNECTION", connection).run().success()
    };
    view("a connection").stdout_has("/capture.html\n").stderr_has("Open it in any browser");
    let second = view("").stdout_has("/capture.2.html\n").stdout;
    let opened = || fs::read_to_string(sandbox.path("opened")).unwrap_or_default();
    prof_testkit::wait_until("the browser is given the page", || opened() == second);
}
