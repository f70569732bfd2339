//! The GPU models that the simulator can present.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// A cut-down MI210, and the default. Only its counters have known values.
    Gfx90a,
    /// MI300X: eight dies.
    Gfx942,
    /// Radeon RX 7900 XTX: waves of 32.
    Gfx1100,
}

impl Target {
    pub const ALL: [Self; 3] = [Self::Gfx90a, Self::Gfx942, Self::Gfx1100];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// The name of its KFD node.
    pub(crate) fn node_name(self) -> &'static str {
        if self == Self::Gfx90a { "aldebaran" } else { "ip discovery" }
    }

    /// The properties of its KFD node that differ between models. `capability` has 64-bit doorbells
    /// (2 << 12) and, on gfx9, SRAM ECC (1 << 26), but no SVM API.
    pub(crate) fn properties(self) -> &'static str {
        match self {
            Self::Gfx90a => {
                "gfx_target_version 90010 device_id 29711 num_xcc 1 simd_count 32 array_count 2
                 simd_arrays_per_engine 1 cu_per_simd_array 4 simd_per_cu 4 wave_front_size 64
                 max_waves_per_simd 8 fw_version 78 capability 67117056"
            }
            Self::Gfx942 => {
                "gfx_target_version 90402 device_id 29857 num_xcc 8 simd_count 1216 array_count 32
                 simd_arrays_per_engine 1 cu_per_simd_array 10 simd_per_cu 4 wave_front_size 64
                 max_waves_per_simd 8 fw_version 186 capability 67117056"
            }
            Self::Gfx1100 => {
                "gfx_target_version 110000 device_id 29772 num_xcc 1 simd_count 192 array_count 12
                 simd_arrays_per_engine 2 cu_per_simd_array 8 simd_per_cu 2 wave_front_size 32
                 max_waves_per_simd 16 fw_version 2300 capability 8192"
            }
        }
    }
}
