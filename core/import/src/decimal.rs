//! Exact decimal arithmetic for timestamps, which have more digits than an `f64` holds.

/// Parses `digits[.digits]`, multiplies it by 10^`scale`, and rounds half up.
#[inline]
pub fn parse_scaled(text: &[u8], scale: usize) -> Option<u64> {
    let (integer, fraction) = match text.iter().position(|&byte| byte == b'.') {
        Some(index) => (&text[..index], &text[index + 1..]),
        None => (text, &[][..]),
    };
    let append_digit = |number: u64, digit: &u8| {
        let digit = digit.is_ascii_digit().then(|| digit - b'0')?;
        number.checked_mul(10)?.checked_add(digit.into())
    };
    let (kept, dropped) = fraction.split_at(scale.min(fraction.len()));
    if integer.is_empty() || !dropped.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let number = integer.iter().chain(kept).try_fold(0, append_digit)?;
    let number = number.checked_mul(10u64.checked_pow((scale - kept.len()) as u32)?)?;
    number.checked_add(dropped.first().is_some_and(|&digit| digit >= b'5').into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_integer_survives_formatting_at_any_scale() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (expected, scale) =
                (random.u64(..u64::MAX) >> random.u32(..64), random.usize(1..18));
            let divisor = 10u64.pow(scale as u32);
            let text = format!("{}.{:0scale$}", expected / divisor, expected % divisor);
            let parse = |text: &str| parse_scaled(text.as_bytes(), scale);
            assert_eq!(parse(text.trim_end_matches('0')), Some(expected), "{text}");
            assert_eq!(parse(&format!("{text}49")), Some(expected), "{text}");
            assert_eq!(parse(&format!("{text}5")), Some(expected + 1), "{text}");
        }
    }

    #[test]
    fn malformed_or_overflowing_text_is_rejected() {
        for text in ["", ".5", "-1", "1e3", "1.0E+03", "1,5", "1.2.3", "18446744073709551616"] {
            assert_eq!(parse_scaled(text.as_bytes(), 0), None, "{text}");
        }
    }
}
