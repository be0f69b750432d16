//! Kubernetes' canonical spelling of quantities: `0.5` is `500m`, and `1024Mi` is `1Gi`.

const NANO: u128 = 1_000_000_000;
/// From 10^-9, in steps of 1,000.
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

#[derive(PartialEq)]
enum Notation {
    Decimal,
    Binary,
    Exponent,
}

/// The canonical form, rounded up to thousandths as in a pod's resources. `None` if `text` is no quantity.
pub fn canonical(text: &str) -> Option<String> {
    let text = text.trim();
    let (sign, text) = match text.strip_prefix('-') {
        Some(rest) => ("-", rest),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    };
    let (nanos, notation) = parse(text)?;
    Some(match nanos.checked_next_multiple_of(NANO / 1000)? {
        0 => "0".into(),
        nanos => format!("{sign}{}", spell(nanos, &notation)),
    })
}

fn parse(text: &str) -> Option<(u128, Notation)> {
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (number, suffix) = text.split_at(end.unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let mut digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let step = |suffixes: &[&str]| (0u8..).zip(suffixes).find(|s| *s.1 == suffix).map(|s| s.0);

    let (exponent, notation) = if let Some(step) = step(&DECIMAL) {
        (3 * i32::from(step) - 9, Notation::Decimal)
    } else if let Some(step) = step(&BINARY) {
        digits = digits.checked_mul(1 << (10 * step))?;
        (0, Notation::Binary)
    } else {
        let exponent: i8 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
        (exponent.into(), Notation::Exponent)
    };
    let shift = exponent + 9 - i32::try_from(fraction.len()).ok()?;
    let scale = 10u128.checked_pow(shift.unsigned_abs())?;
    let nanos = match shift {
        0.. => digits.checked_mul(scale)?,
        _ => digits.div_ceil(scale),
    };
    Some((nanos, notation))
}

fn spell(nanos: u128, notation: &Notation) -> String {
    if *notation == Notation::Binary && nanos.is_multiple_of(NANO) && nanos / NANO >= 1024 {
        let (number, step) = reduce(nanos / NANO, 1024, BINARY.len());
        return format!("{number}{}", BINARY[step]);
    }
    let (number, step) = reduce(nanos, 1000, DECIMAL.len());
    match (notation, 3 * step.cast_signed() - 9) {
        (Notation::Exponent, exponent) if exponent != 0 => format!("{number}e{exponent}"),
        _ => format!("{number}{}", DECIMAL[step]),
    }
}

fn reduce(mut number: u128, base: u128, steps: usize) -> (u128, usize) {
    let mut step = 0;
    while number.is_multiple_of(base) && step + 1 < steps {
        number /= base;
        step += 1;
    }
    (number, step)
}

#[cfg(test)]
mod tests {
    use super::canonical;

    #[test]
    fn quantities_are_spelled_as_kubernetes_spells_them() {
        let cases = "0.5=500m 1=1 1.0=1 1000m=1 2000=2k .25=250m 1024Mi=1Gi 1.5Gi=1536Mi 0.5Ki=512 \
                     1000Ki=1000Ki 0.1Gi=107374182400m 1e3=1e3 12e2=1200 1E=1E 0Gi=0 100u=1m +3=3 -1.5=-1500m";
        for (given, expected) in cases.split(' ').filter_map(|case| case.split_once('=')) {
            assert_eq!(canonical(given).as_deref(), Some(expected), "{given}");
        }
    }

    #[test]
    fn what_is_no_quantity_has_no_canonical_form() {
        for text in ["", "lots", "1GB", "1.2.3", "1e999", "Mi", &"9".repeat(60)] {
            assert_eq!(canonical(text), None, "{text}");
        }
    }
}
