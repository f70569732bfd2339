//! gfx90a's counter blocks and their registers. The stand-in for aqlprofile has this file too.

pub const SHADER_ENGINES: u32 = 2;
/// Chooses the instance in its low byte, and the shader engine in its third.
pub const GFX_INDEX: u32 = 0xc200;
/// 0 resets, 1 counts and 2 stops.
pub const PERFMON_CONTROL: u32 = 0xd808;

pub struct Block {
    pub name: &'static str,
    /// aqlprofile's number for it.
    #[allow(dead_code, reason = "only the stand-in reads it")]
    pub id: u32,
    /// In each engine that has it.
    pub instances: u32,
    pub engines: u32,
    /// For each event that it can count at once: the register that chooses it, and its count's low half.
    pub slots: &'static [(u32, u32)],
}

impl Block {
    /// The registers of a count's two halves, given the low one.
    pub fn halves(&self, low: u32) -> [u32; 2] {
        [low, if self.name == "SPI" { low - 1 } else { low + 1 }]
    }
}

const fn block(
    name: &'static str,
    id: u32,
    [instances, engines]: [u32; 2],
    slots: &'static [(u32, u32)],
) -> Block {
    Block { name, id, instances, engines, slots }
}

#[rustfmt::skip]
pub const BLOCKS: [Block; 11] = [
    block("CPC", 0, [1, 1], &[(0xd809, 0xd006), (0xd803, 0xd004)]),
    block("CPF", 1, [1, 1], &[(0xd807, 0xd00a), (0xd805, 0xd008)]),
    block("GDS", 2, [1, 1], &[(0xda80, 0xd280), (0xda81, 0xd282), (0xda82, 0xd284), (0xda83, 0xd286)]),
    block("GRBM", 3, [1, 1], &[(0xd840, 0xd040), (0xd841, 0xd043)]),
    block("SPI", 5, [1, SHADER_ENGINES], &[(0xd980, 0xd181), (0xd981, 0xd183), (0xd982, 0xd185),
        (0xd983, 0xd187), (0xd988, 0xd189), (0xd989, 0xd18b)]),
    block("SQ", 6, [1, SHADER_ENGINES], &[(0xd9c0, 0xd1c0), (0xd9c1, 0xd1c2), (0xd9c2, 0xd1c4),
        (0xd9c3, 0xd1c6), (0xd9c4, 0xd1c8), (0xd9c5, 0xd1ca), (0xd9c6, 0xd1cc), (0xd9c7, 0xd1ce)]),
    block("TA", 10, [16, SHADER_ENGINES], &[(0xdac0, 0xd2c0), (0xdac2, 0xd2c2)]),
    block("TCA", 11, [32, 1], &[(0xdb90, 0xd390), (0xdb92, 0xd392), (0xdb94, 0xd394), (0xdb95, 0xd396)]),
    block("TCC", 12, [32, 1], &[(0xdb80, 0xd380), (0xdb82, 0xd382), (0xdb84, 0xd384), (0xdb85, 0xd386)]),
    block("TCP", 13, [16, SHADER_ENGINES], &[(0xdb40, 0xd340), (0xdb42, 0xd342), (0xdb44, 0xd344), (0xdb45, 0xd346)]),
    block("TD", 14, [16, SHADER_ENGINES], &[(0xdb00, 0xd300), (0xdb02, 0xd302)]),
];
