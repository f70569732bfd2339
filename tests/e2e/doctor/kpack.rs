//! Libraries whose GPU code is in `.kpack` archives, one for each target.

use std::process::Command;

use prof_testkit::Run;

use super::support::{Tree, Variables};

const LIBRARY: &str = "/opt/rocm-10/lib/libsolver.so";

/// In MessagePack, a map from `key` to a list of one string.
fn encode_map(key: &str, value: &str) -> Vec<u8> {
    let encode_text = |text: &str| [&[0xd9, text.len() as u8], text.as_bytes()].concat();
    [vec![0x81], encode_text(key), vec![0x91], encode_text(value)].concat()
}

fn install_archive(tree: &Tree, path: &str, target: &str) {
    let header = [&b"KPAK"[..], &1u32.to_le_bytes(), &16u64.to_le_bytes()].concat();
    tree.write(path, [header, encode_map("gfx_arches", target)].concat());
}

#[test]
fn a_missing_archive_for_the_gpu_is_found() {
    let tree = Tree::with_gpus(&[90402]);
    tree.library(LIBRARY, "", "");
    let reference = encode_map("kpack_search_paths", "../.kpack/solver_@GFXARCH@.kpack");
    let section = format!(".rocm_kpack_ref={}", tree.sandbox.write("section", reference).display());
    Command::new("objcopy")
        .args(["--add-section", &section])
        .arg(tree.path(LIBRARY))
        .run()
        .success();
    let diagnose = |variables: Variables| tree.report_on(LIBRARY, variables);

    diagnose(&[])
        .first("error", "gfx-no-code-object")
        .says("solver_gfx*.kpack, and no such archive exists")
        .says("Install the device package for gfx942");
    install_archive(&tree, "/opt/rocm-10/.kpack/solver_gfx1100.kpack", "gfx1100");
    diagnose(&[]).first("error", "gfx-no-code-object").says("which exist for gfx1100");

    install_archive(&tree, "/elsewhere/all.kpack", "gfx9-4-generic");
    diagnose(&[("ROCM_KPACK_PATH_PREFIX", "/elsewhere/all.kpack")]).calm();

    let archive = "/opt/rocm-10/.kpack/solver_gfx942:xnack-.kpack";
    install_archive(&tree, archive, "gfx942:xnack-");
    assert!(diagnose(&[]).findings().is_empty());
    diagnose(&[("ROCM_KPACK_PATH", "/none.kpack")]).first("error", "gfx-no-code-object");

    tree.write(archive, "KPAK");
    diagnose(&[]).first("note", "check-incomplete").says("it has no KPAK header");
}
