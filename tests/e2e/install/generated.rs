//! Completions, the man page and the schema, in the programs that read them.

use prof_testkit::{Run, Sandbox, repository};

use crate::sandbox;

fn generate(sandbox: &Sandbox, what: &str) -> String {
    let text = sandbox.prof(&["generate", what]).run().success().stdout;
    sandbox.write(what, &text);
    text
}

#[test]
fn shells_complete_subcommands_flags_and_values() {
    let sandbox = sandbox();
    generate(&sandbox, "bash");
    for (line, word) in [
        ("prof doc", "doctor"),
        ("prof run --dry", "--dry-run"),
        ("prof export -f parq", "parquet"),
    ] {
        let script = format!(
            r#". ./bash; COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
               _prof prof "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo -n "${{COMPREPLY[@]}}""#
        );
        assert_eq!(sandbox.command("bash").args(["-c", &script]).run().success().stdout, word);
    }
    generate(&sandbox, "zsh");
    sandbox.command("zsh").args(["-n", "zsh"]).run().success();
    assert!(generate(&sandbox, "fish").contains("-l dry-run"));
}

#[test]
fn the_man_page_has_each_subcommand_with_its_options_and_examples() {
    let sandbox = sandbox();
    generate(&sandbox, "man");
    let page =
        sandbox.command("groff").args(["-man", "-Tascii", "-P-cbu", "-k", "man"]).run().success();
    assert_eq!(page.stderr, "");
    page.stdout_has("\nPROF RUN\n")
        .stdout_has("--keep-last")
        .stdout_has("prof doctor --bisect -- ./app");
}

#[test]
fn the_schema_is_the_committed_one() {
    let committed = std::fs::read_to_string(repository().join("configs/schema.json")).unwrap();
    assert_eq!(generate(&sandbox(), "schema"), committed);
}
