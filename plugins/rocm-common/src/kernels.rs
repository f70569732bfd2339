//! The name and the registers of each kernel, looked up when it is first launched.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use parking_lot::Mutex;
use prof_abi::NameId;
use rustc_hash::FxHashMap;

use crate::Gpu;
use crate::counting::KernelState;
use crate::rocr::queries::{self, Loader};
use crate::session::Session;

#[derive(Clone, Copy)]
pub struct Kernel {
    pub name: NameId,
    /// Vector, accumulation and scalar.
    pub registers: [u16; 3],
    pub wave_size: u16,
    /// Set while its GPU is counting.
    pub counting: Option<&'static KernelState>,
    /// The name as a text value, if it is one of the kernels that HIP copies and fills with.
    pub blit: Option<u64>,
}

/// The kernels that one queue has launched, which it finds without a lock.
#[derive(Default)]
pub struct LaunchedKernels {
    generation: u64,
    by_object: FxHashMap<u64, Kernel>,
}

pub struct Kernels {
    loader: Option<Loader>,
    generation: AtomicU64,
    /// By kernel object.
    symbols: Mutex<FxHashMap<u64, u64>>,
}

impl Kernels {
    pub fn new() -> Self {
        Self { loader: Loader::new(), generation: AtomicU64::new(0), symbols: Mutex::default() }
    }

    /// Code has been unloaded, and other code may come to the same addresses.
    pub fn forget(&self) {
        self.symbols.lock().clear();
        self.generation.fetch_add(1, Release);
    }

    #[inline]
    pub fn get(
        &self,
        session: &Session,
        gpu: &Gpu,
        object: u64,
        launched: &mut LaunchedKernels,
    ) -> Kernel {
        let generation = self.generation.load(Acquire);
        if std::mem::replace(&mut launched.generation, generation) != generation {
            launched.by_object.clear();
        }
        *launched.by_object.entry(object).or_insert_with(|| self.look_up(session, gpu, object))
    }

    #[cold]
    fn look_up(&self, session: &Session, gpu: &Gpu, object: u64) -> Kernel {
        let (loader, mut symbols) = (self.loader.as_ref(), self.symbols.lock());
        if !symbols.contains_key(&object) {
            symbols.extend(loader.into_iter().flat_map(|loader| loader.kernels_beside(object)));
        }
        // Without a symbol, the code did not come through ROCr's loader.
        let symbol = symbols.get(&object).and_then(|&symbol| queries::symbol_name(symbol));
        let descriptor = symbol.as_ref().and(loader).and_then(|loader| loader.descriptor(object));
        let symbol = symbol.unwrap_or_else(|| format!("kernel at {object:#x}"));
        let name = symbol.strip_suffix(".kd").unwrap_or(&symbol);
        let wave_size = descriptor.as_ref().map_or(0, wave_size);
        Kernel {
            wave_size,
            counting: gpu.counting().map(|counting| counting.kernel(session, name, wave_size)),
            name: session.recorder.name(&session.kinds.kernel, name),
            registers: descriptor.map_or([0; 3], |words| registers(&gpu.target, &words)),
            blit: name.starts_with("__amd_rocclr_").then(|| session.recorder.text(name)),
        }
    }
}

fn wave_size(descriptor: &[u32; 16]) -> u16 {
    if descriptor[14] & 1 << 10 != 0 { 32 } else { 64 }
}

/// What the hardware allocates, from the fields that LLVM's "AMDGPU Usage" describes.
fn registers(target: &str, descriptor: &[u32; 16]) -> [u16; 3] {
    let [resources3, resources1] = [11, 12].map(|n| descriptor[n] as u16);
    let (vector_blocks, scalar_blocks) = ((resources1 & 63) + 1, resources1 >> 6 & 15);
    let gfx9_scalars = (scalar_blocks / 2 + 1) * 16;
    match target.trim_start_matches("gfx").as_bytes() {
        // One register file, split at the accumulation offset.
        b"90a" | [b'9', b'4' | b'5', _] => {
            let vector = ((resources3 & 63) + 1) * 4;
            [vector, (vector_blocks * 8).saturating_sub(vector), gfx9_scalars]
        }
        b"908" => [vector_blocks * 4, vector_blocks * 4, gfx9_scalars],
        [b'9', _, _] => [vector_blocks * 4, 0, gfx9_scalars],
        [_, _, _] => [vector_blocks * 4, 0, (scalar_blocks + 1) * 8],
        [b'1', b'2', b'5', _] => [vector_blocks * 16, 0, 128],
        _ => [vector_blocks * (256 / wave_size(descriptor)), 0, 128],
    }
}

#[cfg(test)]
mod tests {
    use super::registers;

    #[test]
    fn each_family_has_its_own_granules() {
        let mut descriptor = [0; 16];
        (descriptor[11], descriptor[12], descriptor[14]) = (9, 7 | 4 << 6, 1 << 10);
        assert_eq!(registers("gfx803", &descriptor), [32, 0, 40]);
        assert_eq!(registers("gfx906", &descriptor), [32, 0, 48]);
        assert_eq!(registers("gfx942", &descriptor), [40, 24, 48]);
        assert_eq!(registers("gfx1100", &descriptor), [64, 0, 128]);
        assert_eq!(registers("gfx1250", &descriptor), [128, 0, 128]);
    }
}
