//! Numbers as people read them: three significant digits and a unit.

fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals = match value {
        _ if unit == 0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {}", units[unit])
}

pub fn duration(ns: u64) -> String {
    scaled(ns as f64, 1000.0, &["ns", "µs", "ms", "s"])
}

pub fn bytes(bytes: u64) -> String {
    scaled(bytes as f64, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

pub fn rate(bytes_per_second: f64) -> String {
    scaled(bytes_per_second, 1000.0, &["B/s", "kB/s", "MB/s", "GB/s", "TB/s"])
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

pub fn count(count: u64) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// `1 event`, `2 events`.
pub fn count_of(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// A counter's value: four digits or more, and no trailing zeros. A rate takes a prefix sooner.
pub fn quantity(value: f64, unit: &str) -> String {
    let prefixed = |size: f64, prefix| format!("{} {prefix}", quantity(value / size, ""));
    match value.abs() {
        0.0 => "0".into(),
        ..1e-3 | 1e18.. => format!("{value:.3e}"),
        1e15.. => prefixed(1e15, 'P'),
        1e12.. => prefixed(1e12, 'T'),
        1e9.. => prefixed(1e9, 'G'),
        1e6.. if unit.ends_with("/s") => prefixed(1e6, 'M'),
        1e3.. if unit.ends_with("/s") => prefixed(1e3, 'k'),
        1e4.. => {
            format!("{}{}", if value < 0.0 { "-" } else { "" }, count(value.abs().round() as u64))
        }
        size => {
            let text = format!("{value:.*}", (3.0 - size.log10().floor()).max(1.0) as usize);
            text.trim_end_matches('0').trim_end_matches('.').into()
        }
    }
}

/// 0 if there is no whole.
pub fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_gives_a_fourth_digit() {
        let texts = [0, 999, 1000, 9996, 999_499, 999_500, 4_000_000_000_000].map(duration);
        assert_eq!(texts, ["0 ns", "999 ns", "1.00 µs", "10.0 µs", "999 µs", "1.00 ms", "4000 s"]);
        assert_eq!([4096, 1 << 20].map(bytes), ["4.00 KiB", "1.00 MiB"]);
        assert_eq!([7, 1000, 1_234_567].map(count), ["7", "1,000", "1,234,567"]);
        let quantities =
            [0.0, 100.0, 35.7512, 8192.875, -16384.4, 0.012345, 2.5e11].map(|it| quantity(it, ""));
        assert_eq!(quantity(91_520_000.0, "B/s"), "91.52 M");
        assert_eq!(quantities, ["0", "100", "35.75", "8192.9", "-16,384", "0.01235", "250 G"]);
    }
}
