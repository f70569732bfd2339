//! The page that lists every kind of finding.

use prof_doctor::catalogue::chapters;

pub fn findings() -> anyhow::Result<String> {
    let mut page = String::from(
        "# Findings\n\nEvery id that `prof doctor` and `prof explain` report. The doctor fills in this machine's \
         paths, groups and\npackages. This page is generated from `doctor/catalogue` by `cargo xtask`.\n",
    );
    for chapter in chapters() {
        page += &format!("\n## {}\n", chapter.title);
        for kind in &chapter.kinds {
            page += &format!(
                "\n### `{}`\n\n{}.\n\n- **Cause:** {}\n",
                kind.id, kind.summary, kind.cause
            );
            page.extend(kind.tell.iter().map(|tell| format!("- **Sign:** {tell}\n")));
            page += &format!("- **Fix:** {}\n", kind.fix);
        }
    }
    Ok(page)
}
