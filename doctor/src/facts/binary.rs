//! Reads what the dynamic loader reads in an ELF file.

use std::collections::{BTreeMap, BTreeSet};

use elf::dynamic::DynamicTable;
use elf::endian::AnyEndian;
use elf::file::Class;
use elf::gnu_symver::{VerDefIterator, VerNeedIterator};
use elf::{ElfBytes, ParseError, abi};
use serde::{Deserialize, Serialize};

pub type Elf<'a> = ElfBytes<'a, AnyEndian>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Binary {
    /// Such as `x86_64`. A process holds files of one architecture.
    pub architecture: String,
    pub interpreter: Option<String>,
    pub soname: Option<String>,
    pub needed: Vec<String>,
    pub rpath: Option<String>,
    pub runpath: Option<String>,
    pub executable_stack: bool,
    /// Symbol versions, such as `GLIBCXX_3.4.30`.
    pub defines: Vec<String>,
    /// By library, the versions that it must define.
    pub requires: BTreeMap<String, Vec<String>>,
}

/// Entries may all point at one long string, or at each other, so both are bounded.
pub const LONGEST_NAME: usize = 4096;
const LONGEST_SEARCH_PATH: usize = 128 << 10;
pub const MOST_NAMES: usize = 1024;

const FOREIGN: &str = "it is not an ELF file";
const DAMAGED: &str = "it is cut short or damaged";

pub fn damaged(_: ParseError) -> String {
    DAMAGED.into()
}

/// Whether the reason is the file's contents, and not that it could not be opened.
pub fn is_damage(reason: &str) -> bool {
    [FOREIGN, DAMAGED].contains(&reason)
}

pub fn parse(bytes: &[u8]) -> Result<Elf<'_>, String> {
    if !bytes.starts_with(&abi::ELFMAGIC) {
        return Err(FOREIGN.into());
    }
    Elf::minimal_parse(bytes).map_err(damaged)
}

/// The string at `at` in a table, unless it is longer than `longest`.
pub fn text(table: &[u8], at: u64, longest: usize) -> Option<&str> {
    let rest = table.get(usize::try_from(at).ok()?..)?;
    str::from_utf8(&rest[..memchr::memchr(0, &rest[..rest.len().min(longest + 1)])?]).ok()
}

/// Reads the segments, as the loader does: a file need not have sections.
pub fn describe(bytes: &[u8]) -> Result<Binary, String> {
    let elf = parse(bytes)?;
    let (endian, class) = (elf.ehdr.endianness, elf.ehdr.class);
    let segments: Vec<_> = elf.segments().into_iter().flatten().collect();
    let segment = |kind| segments.iter().find(|segment| segment.p_type == kind);
    let data = |kind| segment(kind).map_or(Ok(&[][..]), |segment| elf.segment_data(segment));
    let table = DynamicTable::new(endian, class, data(abi::PT_DYNAMIC).map_err(damaged)?);
    let entries: Vec<_> =
        table.iter().take_while(|e| e.d_tag != abi::DT_NULL).take(MOST_NAMES).collect();
    let values = |tag| entries.iter().filter(move |entry| entry.d_tag == tag).map(|e| e.d_val());
    let pointed_at = |tag| {
        let address = values(tag).next()?;
        segments.iter().filter(|segment| segment.p_type == abi::PT_LOAD).find_map(|segment| {
            let inside =
                address.checked_sub(segment.p_vaddr).filter(|&at| at < segment.p_filesz)?;
            bytes.get(segment.p_offset.checked_add(inside)? as usize..)
        })
    };
    let strings = pointed_at(abi::DT_STRTAB).unwrap_or_default();
    let name = |at: u64| text(strings, at, LONGEST_NAME).map(String::from);
    let search_path =
        |tag| text(strings, values(tag).next()?, LONGEST_SEARCH_PATH).map(String::from);

    let list =
        |tag, count| (values(count).next().unwrap_or(0), pointed_at(tag).unwrap_or_default());
    let (count, definitions) = list(abi::DT_VERDEF, abi::DT_VERDEFNUM);
    let defines = VerDefIterator::new(endian, class, count, 0, definitions).take(MOST_NAMES);
    let (count, needs) = list(abi::DT_VERNEED, abi::DT_VERNEEDNUM);
    let mut left = 0..MOST_NAMES;
    let requires = VerNeedIterator::new(endian, class, count, 0, needs)
        .take(MOST_NAMES)
        .filter_map(|(library, needs)| {
            let needs = needs.zip(&mut left).map(|(need, _)| need);
            let strong = needs.filter(|need| need.vna_flags & abi::VER_FLG_WEAK == 0);
            let versions = strong.filter_map(|need| name(need.vna_name.into()));
            Some((name(library.vn_file.into())?, versions.collect()))
        });

    Ok(Binary {
        architecture: architecture(&elf),
        interpreter: data(abi::PT_INTERP)
            .ok()
            .and_then(|path| text(path, 0, LONGEST_NAME))
            .map(Into::into),
        soname: values(abi::DT_SONAME).next().and_then(name),
        needed: values(abi::DT_NEEDED).filter_map(name).collect(),
        rpath: search_path(abi::DT_RPATH),
        runpath: search_path(abi::DT_RUNPATH),
        executable_stack: segment(abi::PT_GNU_STACK).is_some_and(|s| s.p_flags & abi::PF_X != 0),
        defines: defines.filter_map(|(_, mut names)| name(names.next()?.vda_name.into())).collect(),
        requires: requires.collect(),
    })
}

/// The dynamic symbols that begin with `prefix`: the ones it must be given, or the ones it defines.
pub fn symbols<'a>(
    bytes: &'a [u8],
    prefix: &str,
    imported: bool,
) -> Result<BTreeSet<&'a str>, ParseError> {
    const LONGEST_FUNCTION: usize = 256;
    let elf = Elf::minimal_parse(bytes)?;
    let Some(sections) = elf.section_headers() else { return Ok(BTreeSet::new()) };
    let Some(section) = sections.iter().find(|section| section.sh_type == abi::SHT_DYNSYM) else {
        return Ok(BTreeSet::new());
    };
    let strings = elf.section_data(&sections.get(section.sh_link as usize)?)?.0;
    let data = elf.section_data(&section)?.0;
    let table = elf::symbol::SymbolTable::new(elf.ehdr.endianness, elf.ehdr.class, data);
    let wanted = table.iter().filter(|symbol| match symbol.is_undefined() {
        true => imported && symbol.st_bind() != abi::STB_WEAK,
        false => !imported,
    });
    let names = wanted.filter_map(|symbol| text(strings, symbol.st_name.into(), LONGEST_FUNCTION));
    Ok(names.filter(|name| name.starts_with(prefix)).collect())
}

/// Named as `std::env::consts::ARCH` names them.
fn architecture(elf: &Elf) -> String {
    match (elf.ehdr.e_machine, elf.ehdr.class) {
        (abi::EM_X86_64, Class::ELF64) => "x86_64".into(),
        (abi::EM_386, _) => "x86".into(),
        (abi::EM_AARCH64, _) => "aarch64".into(),
        (abi::EM_ARM, _) => "arm".into(),
        (abi::EM_PPC64, _) => "powerpc64".into(),
        (abi::EM_RISCV, Class::ELF64) => "riscv64".into(),
        (machine, class) => format!("machine {machine} ({class:?})"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One segment that holds all, with the strings at 256 and the dynamic table after them.
    fn library(strings: &[u8], entries: &[(i64, u64)]) -> Vec<u8> {
        let words =
            |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
        let table = [(abi::DT_STRTAB, 256)].into_iter().chain(entries.iter().copied());
        let table = words(&table.flat_map(|(tag, value)| [tag as u64, value]).collect::<Vec<_>>());
        let (table_at, table_size) = (256 + strings.len() as u64, table.len() as u64);
        let mut header = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x03\0\x3e\0\x01\0\0\0".to_vec();
        header.extend(words(&[0, 64, 0, 64 << 32 | 56 << 48, 2]));
        header.extend(words(&[abi::PT_LOAD.into(), 0, 0, 0, table_at, 0, 0]));
        header.extend(words(&[abi::PT_DYNAMIC.into(), table_at, 0, 0, table_size, 0, 0]));
        header.resize(256, 0);
        [&header, strings, &table].concat()
    }

    #[test]
    fn many_entries_that_share_a_long_string_are_bounded() {
        let strings = [&[b'a'; 100_000][..], b"\0"].concat();
        let needs =
            |at| describe(&library(&strings, &[(abi::DT_NEEDED, at); 50_000])).unwrap().needed;
        assert_eq!(needs(0).len(), 0);
        assert_eq!(needs(99_997), vec!["aaa"; MOST_NAMES - 1]);
    }

    #[test]
    fn a_real_program_is_read_and_damage_to_it_never_panics() {
        let mut bytes = std::fs::read("/bin/sh").unwrap();
        let whole = describe(&bytes).unwrap();
        assert!(whole.requires["libc.so.6"].iter().all(|version| version.starts_with("GLIBC_")));
        assert!(symbols(&bytes, "exec", true).unwrap().contains("execve"));
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let (reach, value) = (1 << random.u32(6..14), random.u8(..));
            let at = random.usize(..reach);
            let before = std::mem::replace(&mut bytes[at], value);
            assert!(describe(&bytes).err().is_none_or(|why| is_damage(&why)));
            assert!(symbols(&bytes, "e", true).iter().flatten().all(|name| name.starts_with('e')));
            bytes[at] = before;
        }
    }
}
