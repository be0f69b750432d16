use std::fmt;

/// The median of some runs, and their range. It prints as `1.20 (1.10 to 1.35)`; `{:.0}` gives whole numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    /// The middle value.
    pub median: f64,
    /// The smallest.
    pub least: f64,
    /// The largest.
    pub most: f64,
}

impl Spread {
    /// Of one value or more.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let values = sorted(values);
        let count = values.len();
        Self { median: values[(count - 1) / 2].midpoint(values[count / 2]), least: values[0], most: values[count - 1] }
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { median, least, most }, digits) = (self, formatter.precision().unwrap_or(2));
        write!(formatter, "{median:.digits$}")?;
        if least < most { write!(formatter, " ({least:.digits$} to {most:.digits$})") } else { Ok(()) }
    }
}

/// The least of the values that this share of them does not exceed: 0.99 gives the p99.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let values = sorted(values);
    values[((values.len() as f64 * share).ceil() as usize).clamp(1, values.len()) - 1]
}

fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(values);
    assert!(!values.is_empty(), "nothing was measured");
    values.sort_by(f64::total_cmp);
    values
}

/// A table that prints as Markdown.
pub struct Table {
    head: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A table with these column titles.
    pub fn new(head: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { head: cells(head), rows: Vec::new() }
    }

    /// Adds a row: its title in the first column, and then the other cells.
    pub fn row(&mut self, title: impl ToString, rest: impl IntoIterator<Item = impl ToString>) {
        self.rows.push([vec![title.to_string()], cells(rest)].concat());
    }
}

fn cells(cells: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    cells.into_iter().map(|cell| cell.to_string()).collect()
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "| {} |\n|{}", self.head.join(" | "), "---|".repeat(self.head.len()))?;
        self.rows.iter().try_for_each(|row| writeln!(formatter, "| {} |", row.join(" | ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spread_is_the_median_and_a_range_if_there_is_one() {
        assert_eq!(Spread::of([4.0, 1.0, 2.0, 10.0]).to_string(), "3.00 (1.00 to 10.00)");
        assert_eq!(format!("{:.0}", Spread::of([7.0, 7.0, 7.0])), "7");
    }

    #[test]
    fn a_quantile_is_one_of_the_values() {
        let of_200 = |share| quantile((1..=200).rev().map(f64::from), share);
        assert_eq!([0.0, 0.5, 0.99, 1.0].map(of_200), [1.0, 100.0, 198.0, 200.0]);
    }
}
