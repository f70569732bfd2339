//! The manual's commands work as they are written.
//!
//! Each page's `sh` blocks run in order in one folder, on the simulated GPU, where `./app` is a HIP
//! program. A `toml` block whose first line is `# NAME` is the file of that name.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};

use prof_amdkit::{Rocm, Simulator};
use prof_answerkit::workloads::mpirun;
use prof_testkit::{Run, repository};
use regex_lite::Regex;

/// These build, install or need a cluster. Their own tests and scripts cover them.
const NOT_RUN: [&str; 9] =
    ["cargo ", "scripts/", "pip ", "tar ", "git ", "sudo ", "srun ", "torchrun ", "PROF_"];

fn pages() -> Vec<(PathBuf, String)> {
    let docs = repository().join("docs").read_dir().unwrap().map(|file| file.unwrap().path());
    let pages = docs.chain(["README.md", "ARCHITECTURE.md"].map(|page| repository().join(page)));
    let pages = pages.filter(|page| page.extension().is_some_and(|extension| extension == "md"));
    pages.map(|page| (page.clone(), fs::read_to_string(page).unwrap())).collect()
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Gives the number of commands.
fn run_page(path: &Path, page: &str) -> usize {
    let is_no_command = |line: &str| !line.starts_with("prof ") || line.contains('[');
    assert!(blocks(page, "").flat_map(str::lines).all(is_no_command), "{path:?}: mark it as sh");
    let lines = blocks(page, "sh").flat_map(str::lines);
    let lines: Vec<_> =
        lines.filter(|line| !NOT_RUN.iter().any(|it| line.starts_with(it))).collect();

    let sandbox = crate::sandbox();
    let simulator = Simulator::new(sandbox.path("simulator"), 1);
    let app = format!("exec '{}' sizes 12", Rocm::V7_2.hip_test().display());
    for (name, text) in [("app", &*app), ("server", "until [ -e done ]; do ./app; done")] {
        let file = sandbox.write(name, format!("#!/bin/sh\n{text}\n"));
        fs::set_permissions(file, fs::Permissions::from_mode(0o700)).unwrap();
    }
    for file in ["toml", "text", "yaml"].into_iter().flat_map(|kind| blocks(page, kind)) {
        let name = file.lines().next().and_then(|line| line.strip_prefix("# "));
        name.map(|name| sandbox.write(name, file));
    }
    // On a busy machine a gate may rightly find the program slower.
    let excused = |line: &&str| match line.contains("--threshold") || line.contains("ci-gate -- ") {
        true => format!("{{ {line}\n}} 2>verdict || grep 'the threshold of' verdict"),
        false => (*line).to_owned(),
    };
    let lines: Vec<_> = lines.iter().map(excused).collect();
    // A person takes a moment to type the next command.
    let script =
        lines.join("\n").replace(" &\n", " &\nuntil [ -s server.prof ]; do sleep 0.1; done\n");
    let is_given = script.contains("app.prof") && !script.contains("-o app.prof");
    let first = if is_given { "prof run -q -- ./app" } else { "" };

    let mut shell = sandbox.command("bash");
    let search_path = Path::new(crate::PROF).parent().unwrap().display();
    shell.env("PATH", format!("{search_path}:{}", std::env::var("PATH").unwrap()));
    shell.env("LD_LIBRARY_PATH", simulator.amd_aqlprofile()).env("BROWSER", "true");
    shell.envs(mpirun(&sandbox, 1).get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.args(["-exc", &format!("# {path:?}\ntrap 'touch done; wait' EXIT\n{first}\n{script}")]);
    simulator.attach(&mut shell).run().success();
    lines.len()
}

#[test]
fn every_command_runs() {
    // Every page is tried, so that one run shows all that fail.
    let run = |(path, page): (PathBuf, String)| catch_unwind(|| run_page(&path, &page)).ok();
    let counts: Vec<_> = pages().into_iter().map(run).collect();
    assert!(counts.into_iter().sum::<Option<usize>>().expect("a page failed") > 20);
}

/// Also those in running text, and those that are not run.
#[test]
fn every_flag_exists() {
    let sandbox = crate::sandbox();
    let command = Regex::new(r"(?:^|[ `])prof ([a-z]+)((?: [^`|#\n]*)?)").unwrap();
    let mut mentions = BTreeSet::new();
    for (path, page) in pages() {
        for code in page.split('`').skip(1).step_by(2).flat_map(str::lines) {
            let Some((_, [name, words])) = command.captures(code).map(|it| it.extract()) else {
                continue;
            };
            let flags = words.split([' ', '[', ']', '=']).take_while(|&word| word != "--");
            let flags = flags.filter(|word| word.starts_with('-') && word.len() > 1);
            mentions.extend(flags.map(|flag| (name.to_owned(), flag.to_owned(), path.clone())));
        }
    }
    assert!(mentions.len() > 20);
    for (name, flag, path) in mentions {
        let help = sandbox.prof(&[&name, "--help"]).run().success().stdout;
        assert!(
            help.split([' ', ',', '\n']).any(|word| word == flag),
            "{path:?}: prof {name} {flag}"
        );
    }
}

#[test]
fn every_link_leads_somewhere_and_the_readme_lists_every_page() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let readme = fs::read_to_string(repository().join("README.md")).unwrap();
    for (path, page) in pages() {
        let name = path.strip_prefix(repository()).unwrap().display().to_string();
        assert!(
            name == "README.md" || readme.contains(&format!("({name})")),
            "{name} is not listed"
        );
        for parts in link.captures_iter(&page) {
            let target =
                if parts[1].is_empty() { path.clone() } else { path.with_file_name(&parts[1]) };
            assert!(target.exists(), "{name}: {}", &parts[0]);
            let Some(anchor) = parts.get(2) else { continue };
            let anchor_of = |heading: &str| {
                let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
                words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
            };
            let target = fs::read_to_string(target).unwrap();
            let mut headings = target.lines().filter(|line| line.starts_with('#'));
            assert!(headings.any(|it| anchor_of(it) == anchor.as_str()), "{name}: {}", &parts[0]);
        }
    }
}
