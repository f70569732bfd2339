//! Lists GPU code that a library keeps in `.kpack` archives, as those of AMD's packages after ROCm 7.2
//! do. Each target has its own archive, from its own package.

use std::collections::BTreeSet;

use prof_abi::GpuCode;
use serde::Deserialize;

use super::disk::Disk;
use super::{binary, folder, reason};

const MAGIC: &[u8] = b"KPAK";
const VERSION: u32 = 1;
const TARGET_PLACEHOLDER: &str = "@GFXARCH@";

/// The contents of the `.rocm_kpack_ref` section, in MessagePack.
#[derive(Deserialize)]
struct Reference {
    kpack_search_paths: Vec<String>,
}

#[derive(Deserialize)]
struct TableOfContents {
    gfx_arches: Vec<String>,
}

/// The archives' paths, relative to the library's directory. `None` if `library` has no such section.
pub fn read_search_paths(library: &[u8]) -> Result<Option<Vec<String>>, String> {
    let elf = binary::parse(library)?;
    let Ok(Some(section)) = elf.section_header_by_name(".rocm_kpack_ref") else { return Ok(None) };
    let reference: Reference =
        rmp_serde::from_slice(elf.section_data(&section).map_err(binary::damaged)?.0)
            .map_err(|error| format!("its .rocm_kpack_ref section is invalid: {error}"))?;
    Ok(Some(reference.kpack_search_paths))
}

fn read_targets(archive: &[u8]) -> Result<Vec<String>, String> {
    let header = archive.strip_prefix(MAGIC).and_then(|rest| {
        let (version, rest) = rest.split_first_chunk()?;
        Some((u32::from_le_bytes(*version), u64::from_le_bytes(*rest.first_chunk()?)))
    });
    let (version, table_offset) = header.ok_or("it has no KPAK header")?;
    if version != VERSION {
        return Err(format!("it has version {version}, and prof reads version {VERSION}"));
    }
    let table = archive.get(table_offset as usize..).ok_or("it is truncated")?;
    let table: TableOfContents = rmp_serde::from_slice(table)
        .map_err(|error| format!("its table of contents is invalid: {error}"))?;
    Ok(table.gfx_arches)
}

/// The targets of the archives that HIP would open for `library_path`. If there is none, one item
/// with an empty target.
pub fn list_code(
    disk: &Disk,
    library_path: &str,
    search_paths: &[String],
    get_variable: impl Fn(&str) -> Option<String>,
) -> Result<BTreeSet<GpuCode>, String> {
    let split_variable = |name| {
        let list = get_variable(name).unwrap_or_default();
        Vec::from_iter(list.split(':').filter(|path| !path.is_empty()).map(String::from))
    };
    let library_path = disk.real_path(library_path).map_err(reason)?;
    let resolve = |path: &String| match path.starts_with('/') {
        true => path.clone(),
        false => format!("{}/{path}", folder(&library_path)),
    };
    let mut patterns = split_variable("ROCM_KPACK_PATH");
    if patterns.is_empty() {
        patterns = split_variable("ROCM_KPACK_PATH_PREFIX");
        patterns.extend(search_paths.iter().map(resolve));
    }
    patterns.iter_mut().for_each(|path| *path = path.replacen(TARGET_PLACEHOLDER, "gfx*", 1));

    let mut targets = Vec::new();
    for path in patterns.iter().flat_map(|pattern| disk.find(pattern)) {
        let listed = disk.map(&path).map_err(reason).and_then(|archive| read_targets(&archive));
        targets.extend(listed.map_err(|why| format!("its GPU code is in {path}, and {why}"))?);
    }
    if targets.is_empty() {
        targets.push(String::new());
    }
    let archive_pattern = Some(patterns.join(", "));
    let describe =
        |target| GpuCode { target, version: None, archive_pattern: archive_pattern.clone() };
    Ok(targets.into_iter().map(describe).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_corrupt_archive_gives_an_error_or_one_target() {
        let table = serde_json::json!({"gfx_arches": ["gfx942:xnack-"], "toc": {"lib#0": {}}});
        let table = rmp_serde::to_vec(&table).unwrap();
        let archive = [MAGIC, &VERSION.to_le_bytes(), &16u64.to_le_bytes(), &table].concat();
        assert_eq!(read_targets(&archive).unwrap(), ["gfx942:xnack-"]);
        assert!((0..archive.len()).all(|length| read_targets(&archive[..length]).is_err()));
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut corrupt = archive.clone();
            corrupt[random.usize(..archive.len())] = random.u8(..);
            assert!(read_targets(&corrupt).ok().is_none_or(|targets| targets.len() <= 1));
        }
    }
}
