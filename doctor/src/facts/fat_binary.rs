//! Lists the GPU code in a HIP program: Clang's offload bundles in its `.hip_fatbin` section.

use std::collections::BTreeSet;
use std::io::Read;

use memchr::memmem;
use prof_abi::GpuCode;

use super::binary;

const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";
/// Enough of a compressed bundle for its table and the header of its first code object.
const HEAD: u64 = 16 << 10;

pub fn gpu_code(file: &[u8]) -> Result<BTreeSet<GpuCode>, String> {
    let elf = binary::parse(file)?;
    let mut found = BTreeSet::new();
    let Ok(Some(section)) = elf.section_header_by_name(".hip_fatbin") else { return Ok(found) };
    let mut rest = elf.section_data(&section).map_err(binary::damaged)?.0;
    while !rest.is_empty() {
        let size = if rest.starts_with(PLAIN) {
            read_table(rest, &mut found)
        } else if rest.starts_with(COMPRESSED) {
            read_compressed(rest, &mut found)
        } else {
            None
        };
        rest = rest.get(size.ok_or("its GPU code is in an unknown format")?..).unwrap_or_default();
        rest = &rest[rest.iter().take_while(|&&byte| byte == 0).count()..];
    }
    Ok(found)
}

fn number<const WIDTH: usize>(bytes: &[u8], at: usize) -> Option<usize> {
    let digits = bytes.get(at..)?.first_chunk::<WIDTH>()?;
    Some(digits.iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte)))
}

/// Gives the size of the bundle.
fn read_table(bundle: &[u8], found: &mut BTreeSet<GpuCode>) -> Option<usize> {
    let (mut at, mut end) = (PLAIN.len() + 8, 0);
    for _ in 0..number::<8>(bundle, PLAIN.len())? {
        let [offset, size, length] = [0, 8, 16].map(|field| number::<8>(bundle, at + field));
        let id = bundle.get(at + 24..)?.get(..length?)?;
        at += 24 + id.len();
        end = offset?.checked_add(size?)?.max(end);
        // Such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+`.
        if let Some((_, target)) = str::from_utf8(id).ok()?.split_once("-amdhsa-") {
            let code = bundle.get(offset?..).filter(|code| code.starts_with(b"\x7fELF"));
            let version = code.and_then(|code| code.get(8)?.checked_add(2));
            let target = target.trim_start_matches("unknown").trim_start_matches('-').into();
            found.insert(GpuCode { target, version, archive_pattern: None });
        }
    }
    Some(end.max(at))
}

fn read_compressed(bundle: &[u8], found: &mut BTreeSet<GpuCode>) -> Option<usize> {
    let (header, size) = match number::<2>(bundle, 4)? {
        // The first version does not state its size.
        1 => (20, memmem::find(&bundle[4..], b"\0CCOB").map_or(bundle.len(), |next| next + 5)),
        2 => (24, number::<4>(bundle, 8)?),
        3 => (32, number::<8>(bundle, 8)?),
        _ => return None,
    };
    let data = bundle.get(header..size)?;
    let decoder: Box<dyn Read> = match number::<2>(bundle, 6)? {
        0 => Box::new(flate2::bufread::ZlibDecoder::new(data)),
        _ => {
            let mut decoder = zstd::Decoder::with_buffer(data).ok()?.single_frame();
            decoder.window_log_max(31).ok()?;
            Box::new(decoder)
        }
    };
    let mut head = Vec::new();
    decoder.take(HEAD).read_to_end(&mut head).ok()?;
    read_table(&head, found).map(|_| size)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bundle(ids: &[&str]) -> Vec<u8> {
        let mut bytes = [PLAIN, &(ids.len() as u64).to_le_bytes()].concat();
        for id in ids {
            bytes.extend([512, 16, id.len() as u64].map(u64::to_le_bytes).concat());
            bytes.extend(id.as_bytes());
        }
        bytes.resize(512, 0);
        [&bytes[..], b"\x7fELF\x02\x01\x01\x40\x04\0\0\0\0\0\0\0"].concat()
    }

    #[test]
    fn plain_and_compressed_bundles_give_the_same_targets_and_damage_never_panics() {
        let plain =
            bundle(&["host-x86_64-unknown-linux--", "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+"]);
        let data = zstd::encode_all(&plain[..], 1).unwrap();
        let sizes = [32 + data.len() as u64, plain.len() as u64, 0].map(u64::to_le_bytes).concat();
        let packed = [COMPRESSED, &[3, 0, 1, 0], &sizes, &data].concat();
        let expected = BTreeSet::from([GpuCode {
            target: "gfx90a:xnack+".into(),
            version: Some(6),
            archive_pattern: None,
        }]);

        type Reader = fn(&[u8], &mut BTreeSet<GpuCode>) -> Option<usize>;
        let mut random = fastrand::Rng::with_seed(1);
        for (bytes, read) in [(plain, read_table as Reader), (packed, read_compressed)] {
            let mut found = BTreeSet::new();
            assert_eq!(read(&bytes, &mut found), Some(bytes.len()));
            assert_eq!(found, expected);
            for _ in 0..2000 {
                let mut damaged = bytes[..random.usize(8..=bytes.len())].to_vec();
                let at = random.usize(4..damaged.len().min(160));
                damaged[at] = random.u8(..);
                assert_ne!(read(&damaged, &mut found), Some(0));
            }
        }
    }
}
