//! AMD's instruction set versions.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target(pub u32, pub u32, pub u32);

impl Target {
    /// From the driver's `gfx_target_version`.
    pub fn from_driver(version: u64) -> Self {
        let [major, minor, step] = [version / 10000 % 100, version / 100 % 100, version % 100];
        Self(major as u32, minor as u32, step as u32)
    }

    /// As the runtime reads `HSA_OVERRIDE_GFX_VERSION`: `sscanf` with `%u.%u.%u` and nothing after.
    pub fn from_override(value: &str) -> Option<Self> {
        let mut parts = value.split('.').map(|part| part.trim_ascii_start().parse().ok());
        let target = Self(parts.next()??, parts.next()??, parts.next()??);
        (parts.next().is_none() && target.0 <= 63 && target.1.max(target.2) <= 255)
            .then_some(target)
    }

    /// What a malformed override such as `gfx1103`, `"10.3.0"`, `10.3` or `9.0.a` stands for.
    pub fn guess(value: &str) -> Option<Self> {
        let value = value.trim().trim_matches(['"', '\'']).to_lowercase();
        let digits = value.trim_start_matches("gfx");
        let repaired = Self::from_override(digits).or(Self::from_override(&format!("{digits}.0")));
        repaired.or_else(|| {
            let name = digits.replace('.', "");
            let (major, rest) = name.split_at_checked(name.len().checked_sub(2)?)?;
            let rest = u32::from_str_radix(rest, 16).ok()?;
            Some(Self(major.parse().ok()?, rest >> 4, rest & 15))
        })
    }

    pub fn as_override(self) -> String {
        format!("{}.{}.{}", self.0, self.1, self.2)
    }

    /// Up to gfx10 the list of chips is closed. Later families may still grow.
    pub fn may_exist(self) -> bool {
        matches!(
            self,
            Self(7, 0, 0..=5)
                | Self(8, 0, 1..=5)
                | Self(8, 1, 0)
                | Self(9, 0, 0 | 2 | 4 | 6 | 8..=10 | 12)
                | Self(9, 4, 0..=2)
                | Self(9, 5, 0)
                | Self(10, 1, 0..=3)
                | Self(10, 3, 0..=6)
                | Self(11.., ..)
        )
    }

    pub fn is_integrated(self) -> bool {
        matches!(
            self,
            Self(8, 0, 1)
                | Self(8, 1, 0)
                | Self(9, 0, 2 | 9 | 12)
                | Self(10, 3, 3 | 5 | 6)
                | Self(11, 0, 3)
                | Self(11, 5, _)
        )
    }

    /// Whether a chip of this kind runs code built for `other`, as overrides rely on.
    pub fn runs(self, other: Self) -> bool {
        let vega = |target| matches!(target, Self(9, 0, 0 | 2 | 9 | 12));
        let family = self.0 >= 10 && self.0 == other.0 && (self.0 > 10 || self.1 == other.1);
        self == other || other.may_exist() && (family || vega(self) && vega(other))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "gfx{}{:x}{:x}", self.0, self.1, self.2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overrides_are_read_as_the_runtime_reads_them() {
        assert_eq!(Target::from_override("9.0.10").unwrap().to_string(), "gfx90a");
        assert_eq!(Target::from_override(" 10. 3.+0"), Some(Target(10, 3, 0)));
        for bad in
            ["", "junk", "10.3", "10.3.0 ", "10.3.0\r", "9.0.a", "64.0.0", "1.2.3.4", "1.256.0"]
        {
            assert_eq!(Target::from_override(bad), None, "{bad:?}");
        }
    }

    #[test]
    fn common_mistakes_are_understood() {
        for (mistake, meant) in [
            ("gfx90a", "9.0.10"),
            ("9.0.a", "9.0.10"),
            ("GFX1103", "11.0.3"),
            ("1030", "10.3.0"),
            ("10.3", "10.3.0"),
            ("\"11.0.0\"\r", "11.0.0"),
        ] {
            assert_eq!(Target::guess(mistake).unwrap().as_override(), meant);
        }
        assert_eq!(Target::guess("junk"), None);
    }
}
