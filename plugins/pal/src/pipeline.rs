//! The identity of a kernel: a hash of its shader stages, and its name.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use ash::vk;
use prof_abi::{NameId, Recorder};
use rustc_hash::FxBuildHasher;

use crate::observe::KERNEL;
use crate::{items, lock};

#[derive(Clone)]
pub struct Stage {
    flags: vk::ShaderStageFlags,
    entry_point: String,
    /// Of the code and the specialization constants.
    hash: u64,
}

impl Stage {
    /// `code_hash` is `None` if the code is hidden, as in a pipeline binary. The stage is then
    /// identified by its creation order.
    ///
    /// # Safety
    /// `specialization` must be valid.
    pub unsafe fn new(
        flags: vk::ShaderStageFlags,
        entry_point: Option<&std::ffi::CStr>,
        code_hash: Option<u64>,
        specialization: Option<&vk::SpecializationInfo>,
    ) -> Self {
        static HIDDEN_STAGE_COUNT: AtomicU64 = AtomicU64::new(0);
        let mut hash = code_hash.unwrap_or_else(|| HIDDEN_STAGE_COUNT.fetch_add(1, Relaxed));
        if let Some(info) = specialization.filter(|info| info.map_entry_count > 0) {
            // SAFETY: the caller's promise.
            let (entries, data) = unsafe {
                let data = items(info.p_data.cast::<u8>(), info.data_size as u32);
                (items(info.p_map_entries, info.map_entry_count), data)
            };
            // Neither the order of the entries nor the padding between values affects the shader.
            let mut constants: Vec<_> = entries
                .iter()
                .map(|entry| {
                    let value =
                        data.get(entry.offset as usize..).and_then(|at| at.get(..entry.size));
                    (entry.constant_id, value)
                })
                .collect();
            constants.sort_unstable();
            hash = FxBuildHasher.hash_one((hash, constants));
        }
        let entry_point = entry_point.unwrap_or(c"shader").to_string_lossy().into_owned();
        Self { flags, entry_point, hash }
    }
}

/// A pipeline, a shader object, or the shader objects that are bound together.
pub struct Pipeline {
    pub hash: u64,
    stages: Vec<Stage>,
    default_text: String,
    default_name: OnceLock<NameId>,
    debug_name: Mutex<Option<(NameId, String)>>,
    execution_set: OnceLock<Arc<Pipeline>>,
}

impl Pipeline {
    /// Has no stages, and the name `text`.
    pub fn from_text(hash: u64, text: String) -> Self {
        Self {
            hash,
            stages: Vec::new(),
            default_text: text,
            default_name: OnceLock::new(),
            debug_name: Mutex::new(None),
            execution_set: OnceLock::new(),
        }
    }

    /// Joins `stages` with those of `libraries`. The result does not depend on how they were split.
    pub fn link(mut stages: Vec<Stage>, libraries: &[Arc<Self>]) -> Self {
        if !libraries.is_empty() {
            stages.extend(libraries.iter().flat_map(|library| library.stages.iter().cloned()));
            stages.sort_by_key(|stage| stage.flags.as_raw());
        }
        let hashes: Vec<u64> = stages.iter().map(|stage| stage.hash).collect();
        let hash = FxBuildHasher.hash_one(hashes);
        let mut entry_points: Vec<&str> = stages.iter().map(|stage| &*stage.entry_point).collect();
        entry_points.dedup();
        let prefix = if stages.is_empty() { "pipeline".into() } else { entry_points.join("+") };
        Self { stages, ..Self::from_text(hash, format!("{prefix}#{:08x}", hash >> 32)) }
    }

    /// Shader objects that are bound together. If one has a debug name, each appears in the name.
    pub fn combine(shaders: &[Arc<Self>]) -> Self {
        let mut combined = Self::link(Vec::new(), shaders);
        if shaders.iter().any(|shader| lock(&shader.debug_name).is_some()) {
            let texts: Vec<String> = shaders.iter().map(|shader| shader.get_text()).collect();
            combined.default_text = texts.join("+");
        }
        combined
    }

    /// The execution set whose initial pipeline this is. The device selects among its members, so
    /// their time is not this pipeline's.
    pub fn get_execution_set(&self) -> Arc<Self> {
        let create = || {
            let text = format!("execution set of {}", self.get_text());
            Arc::new(Self::from_text(self.hash, text))
        };
        self.execution_set.get_or_init(create).clone()
    }

    fn get_text(&self) -> String {
        lock(&self.debug_name).as_ref().map_or(&self.default_text, |(_, text)| text).clone()
    }

    pub fn get_name(&self, recorder: Recorder) -> NameId {
        match *lock(&self.debug_name) {
            Some((name, _)) => name,
            None => *self.default_name.get_or_init(|| recorder.name(&KERNEL, &self.default_text)),
        }
    }

    pub fn set_debug_name(&self, recorder: Recorder, text: Option<&str>) {
        *lock(&self.debug_name) = text.map(|text| (recorder.name(&KERNEL, text), text.into()));
    }
}
