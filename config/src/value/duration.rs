//! Durations as Go writes them: `90s`, `1m30s`, `1.5h`.

use std::time::Duration;

use crate::Value;
use crate::error::quoted;

/// Long enough for any wait, and short enough that sums with an `Instant` cannot overflow.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

impl Value for Duration {
    const PLACEHOLDER: &'static str = "DURATION";

    /// Takes Go's syntax, from zero to a year.
    fn parse(text: &str) -> Result<Self, String> {
        let refuse = |why: &str| Err(format!("{} {why}", quoted(text)));
        let signed = text.trim();
        match nanoseconds(signed.strip_prefix(['+', '-']).unwrap_or(signed)) {
            None => refuse("is not a duration such as 500ms, 90s or 1m30s (the largest unit is h)"),
            Some(1..) if signed.starts_with('-') => refuse("is negative"),
            Some(nanos) if nanos > LONGEST.as_nanos() => refuse("is longer than a year (8760h)"),
            Some(nanos) => Ok(Duration::from_nanos_u128(nanos)),
        }
    }
}

/// Adds up a series of numbers with units. Sums that are too large saturate.
fn nanoseconds(mut rest: &str) -> Option<u128> {
    if rest == "0" {
        return Some(0);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0_u128;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        total = total.saturating_add(scale(number, nanoseconds_in(unit)?)?);
        if tail.is_empty() {
            return Some(total);
        }
        rest = tail;
    }
}

fn nanoseconds_in(unit: &str) -> Option<u128> {
    Some(match unit {
        "ns" => 1,
        // The micro sign and the Greek letter mu.
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" => 60_000_000_000,
        "h" => 3_600_000_000_000,
        _ => return None,
    })
}

/// Multiplies a decimal number by `unit`, exactly, rounding down.
fn scale(number: &str, unit: u128) -> Option<u128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
        return None;
    }
    let value = |digit: u8| u128::from(digit - b'0');
    let whole = whole.bytes().fold(0_u128, |sum, digit| sum.saturating_mul(10).saturating_add(value(digit)));
    let digits = fraction.bytes();
    let fraction = digits.rfold(0, |sum, digit| (sum + value(digit) * unit) / 10);
    Some(whole.saturating_mul(unit).saturating_add(fraction))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_that_go_takes_is_read_exactly() {
        for (text, nanos) in [
            ("0", 0),
            ("-0s", 0),
            ("+90s", 90_000_000_000),
            ("1m30s", 90_000_000_000),
            ("1.5h", 5_400_000_000_000),
            (".5s", 500_000_000),
            ("1.s", 1_000_000_000),
            ("0.3s", 300_000_000),
            ("1ms2us3µs4ns", 1_005_004),
            ("0.33333333333333333333333333333333333333333333s", 333_333_333),
            (" 2s\n", 2_000_000_000),
            ("8760h", 31_536_000_000_000_000),
        ] {
            assert_eq!(Duration::parse(text), Ok(Duration::from_nanos(nanos)), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused_with_the_reason() {
        let huge = format!("{0}h{0}h", "9".repeat(60));
        let malformed = ["", "15", "s", ".s", "1..2s", "1d", "1 s", "1m30", "1S", "1e3s", "--1s"];
        let others = [("-1s", "negative"), ("8760h1ns", "longer"), (&huge, "longer")];
        for (text, why) in malformed.map(|text| (text, "not a duration")).into_iter().chain(others) {
            let error = Duration::parse(text).unwrap_err();
            assert!(error.contains(why), "{text}: {error}");
        }
    }
}
