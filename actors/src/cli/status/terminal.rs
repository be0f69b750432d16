//! Text for a terminal.

use crate::core::printable;

/// A longer cell pushes the rest of its own row aside, and no other.
const WIDEST_COLUMN: usize = 80;

/// Aligned rows under a header, after an empty line. Without rows it is nothing.
pub(super) fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut lines = vec![header.map(str::to_owned)];
    lines.extend(rows.map(|row| row.map(|cell| printable(&cell))));
    if lines.len() == 1 {
        return String::new();
    }
    let widths: [usize; N] = std::array::from_fn(|column| {
        let widths = lines.iter().map(|line| line[column].chars().count());
        widths.max().unwrap_or_default().min(WIDEST_COLUMN)
    });
    let mut text = String::from("\n");
    for line in &lines {
        let cells = line.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        text += cells.collect::<String>().trim_end();
        text.push('\n');
    }
    text
}
