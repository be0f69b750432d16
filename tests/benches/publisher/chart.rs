//! The results as a picture.

use troupe_tests::bench::Spread;

const LABELS: f64 = 290.0;
const PANEL: f64 = 290.0;
const LONGEST_BAR: f64 = 215.0;
const ROW: f64 = 30.0;
const TOP: f64 = 38.0;

pub(crate) struct Panel<'a> {
    pub(crate) title: &'a str,
    pub(crate) decimals: usize,
    /// One for each row.
    pub(crate) values: Vec<Spread>,
}

/// An SVG with a bar for each median and a whisker for its range. A row is its title, and whether it stands out.
pub(crate) fn draw(rows: &[(&str, bool)], panels: &[Panel<'_>]) -> String {
    let (width, height) = (LABELS + PANEL * panels.len() as f64, TOP + ROW * rows.len() as f64 + 8.0);
    let middle = |row: usize| TOP + ROW * (row as f64 + 0.5);
    let mut svg = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" font-family="sans-serif" font-size="13">"#
        ),
        r#"<rect width="100%" height="100%" rx="6" fill="white"/>"#.to_owned(),
    ];
    for (row, (title, _)) in rows.iter().enumerate() {
        let (x, y, title) = (LABELS - 12.0, middle(row) + 4.5, title.replace('`', ""));
        svg.push(format!(r#"<text x="{x}" y="{y}" text-anchor="end">{title}</text>"#));
    }
    for (column, Panel { title, decimals, values }) in panels.iter().enumerate() {
        let left = LABELS + PANEL * column as f64;
        let scale = LONGEST_BAR / values.iter().map(|value| value.most).fold(f64::EPSILON, f64::max);
        svg.push(format!(r#"<text x="{left}" y="26" font-weight="bold">{title}</text>"#));
        for (row, (&Spread { median, least, most }, &(_, stands_out))) in values.iter().zip(rows).enumerate() {
            let (y, colour) = (middle(row), if stands_out { "#2f6fde" } else { "#aab2bd" });
            let (length, from, to) = (median * scale, left + least * scale, left + most * scale);
            svg.extend([
                format!(r#"<rect x="{left}" y="{}" width="{length:.1}" height="18" fill="{colour}"/>"#, y - 9.0),
                format!(r#"<path d="M{from:.1} {y}H{to:.1}" stroke="black"/>"#),
                format!(r#"<text x="{:.1}" y="{}">{median:.decimals$}</text>"#, to + 6.0, y + 4.5),
            ]);
        }
    }
    svg.join("\n") + "\n</svg>\n"
}
