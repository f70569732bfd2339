//! How many waves of a kernel fit on a compute unit at once, and what stops more.

use serde::Serialize;

const SIMDS: u64 = 4;
const SGPRS_PER_SIMD: u64 = 800;

/// The target in a device's name, such as `gfx90a` in `AMD Instinct (gfx90a)`.
pub fn target_in(device: &str) -> Option<&str> {
    let rest = &device[device.rfind("gfx")?..];
    rest.split(|it: char| !it.is_ascii_alphanumeric()).next().filter(|target| target.len() > 3)
}

/// What one workgroup of a kernel needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Needs {
    /// Work-items.
    pub workgroup: u64,
    pub wave_size: u64,
    pub vgprs: u64,
    pub agprs: u64,
    pub sgprs: u64,
    /// Bytes.
    pub lds: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Vgprs,
    Sgprs,
    Lds,
    WorkgroupSize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Occupancy {
    /// Whole workgroups are spread over four SIMDs, so this comes in quarters.
    pub waves_per_simd: f64,
    pub max_waves_per_simd: u64,
    /// `None` at full occupancy.
    pub limited_by: Option<Limit>,
}

/// Four SIMDs that share LDS: a compute unit, or from gfx10 a workgroup processor, which is two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Processor {
    waves_per_simd: u64,
    /// For a wave of 64. One of 32 has twice as many of each.
    vgprs: u64,
    vgpr_granule: u64,
    /// Whether AGPRs come out of the same file as VGPRs.
    is_unified: bool,
    lds: u64,
    lds_granule: u64,
    is_rdna: bool,
}

impl Processor {
    pub fn of(target: &str) -> Option<Self> {
        let gcn = Self {
            waves_per_simd: 10,
            vgprs: 256,
            vgpr_granule: 4,
            is_unified: false,
            lds: 64 << 10,
            lds_granule: 512,
            is_rdna: false,
        };
        let cdna = Self { waves_per_simd: 8, vgprs: 512, vgpr_granule: 8, is_unified: true, ..gcn };
        let rdna =
            Self { is_unified: false, waves_per_simd: 16, lds: 128 << 10, is_rdna: true, ..cdna };
        Some(match target.strip_prefix("gfx")?.as_bytes() {
            b"90a" | [b'9', b'4', _] => cdna,
            b"950" => Self { lds: 160 << 10, lds_granule: 1280, ..cdna },
            [b'8', _, _] | [b'9', b'0', _] => gcn,
            [b'1', b'0', b'1', _] => Self { waves_per_simd: 20, vgpr_granule: 4, ..rdna },
            b"1100" | b"1101" | b"1151" | b"1200" | b"1201" => {
                Self { vgprs: 768, vgpr_granule: 12, ..rdna }
            }
            [b'1', b'0', b'3', _] | b"1102" | b"1103" | b"1150" | b"1152" | b"1153" => rdna,
            _ => return None,
        })
    }

    /// What compilers choose unless told otherwise.
    pub fn usual_wave_size(self) -> u64 {
        if self.is_rdna { 32 } else { 64 }
    }

    pub fn simds_per_compute_unit(self) -> u64 {
        if self.is_rdna { SIMDS / 2 } else { SIMDS }
    }

    pub fn waves_per_compute_unit(self) -> u64 {
        self.waves_per_simd * self.simds_per_compute_unit()
    }

    /// `None` if the figures are those of no kernel that could run.
    pub fn occupancy(self, needs: Needs) -> Option<Occupancy> {
        let scale = match needs.wave_size {
            64 => 1,
            32 if self.is_rdna => 2,
            _ => return None,
        };
        let waves = Some(needs.workgroup.div_ceil(needs.wave_size)).filter(|&waves| waves > 0)?;
        let groups = |waves_per_simd: u64| waves_per_simd * SIMDS / waves;
        let fitting =
            |all: u64, each: u64, granule: u64| all / granule / each.div_ceil(granule).max(1);

        // A workgroup of several waves takes one of the barriers.
        let barriers = if self.is_rdna { 32 } else { 16 };
        let by_size = groups(self.waves_per_simd).min(if waves > 1 { barriers } else { u64::MAX });
        let vgprs = match self.is_unified {
            true => needs.vgprs.saturating_add(needs.agprs),
            false => needs.vgprs.max(needs.agprs),
        };
        let by_vgprs = groups(fitting(self.vgprs * scale, vgprs, self.vgpr_granule * scale));
        let by_sgprs =
            if self.is_rdna { by_size } else { groups(fitting(SGPRS_PER_SIMD, needs.sgprs, 1)) };
        let limits = [
            (by_size, Limit::WorkgroupSize),
            (by_vgprs, Limit::Vgprs),
            (fitting(self.lds, needs.lds, self.lds_granule), Limit::Lds),
            (by_sgprs, Limit::Sgprs),
        ];
        let (groups, limit) = limits.into_iter().min_by_key(|it| it.0).filter(|it| it.0 > 0)?;
        Some(Occupancy {
            waves_per_simd: (groups * waves) as f64 / SIMDS as f64,
            max_waves_per_simd: self.waves_per_simd,
            limited_by: (groups * waves < self.waves_per_simd * SIMDS).then_some(limit),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_limit_is_named() {
        let base = Needs { workgroup: 256, wave_size: 64, vgprs: 8, sgprs: 16, ..Needs::default() };
        for (target, needs, waves, limit) in [
            ("gfx90a", base, 8.0, None),
            ("gfx90a", Needs { vgprs: 64, agprs: 64, ..base }, 4.0, Some(Limit::Vgprs)),
            ("gfx908", Needs { vgprs: 64, agprs: 64, ..base }, 4.0, Some(Limit::Vgprs)),
            ("gfx906", Needs { sgprs: 112, ..base }, 7.0, Some(Limit::Sgprs)),
            ("gfx942", Needs { lds: 20_000, workgroup: 64, ..base }, 0.75, Some(Limit::Lds)),
            ("gfx950", Needs { lds: 32_000, ..base }, 5.0, Some(Limit::Lds)),
            ("gfx906", Needs { workgroup: 1024, ..base }, 8.0, Some(Limit::WorkgroupSize)),
            ("gfx803", Needs { workgroup: 128, ..base }, 8.0, Some(Limit::WorkgroupSize)),
            ("gfx1100", Needs { vgprs: 104, wave_size: 32, ..base }, 12.0, Some(Limit::Vgprs)),
        ] {
            let found = Processor::of(target).unwrap().occupancy(needs).unwrap();
            assert_eq!(
                (found.waves_per_simd, found.limited_by),
                (waves, limit),
                "{target} {needs:?}"
            );
        }
        assert_eq!(
            Processor::of("gfx90a").unwrap().occupancy(Needs { lds: u64::MAX, ..base }),
            None
        );
    }

    #[test]
    fn a_target_is_found_in_any_form_of_name() {
        let names = ["AMD Instinct (gfx90a)", "gfx90a", "gfx90a:sramecc+:xnack-", "pthread", "gfx"];
        let gfx90a = Some("gfx90a");
        assert_eq!(names.map(target_in), [gfx90a, gfx90a, gfx90a, None, None]);
    }
}
