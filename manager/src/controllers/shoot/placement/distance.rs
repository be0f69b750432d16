//! Gardener's guess, from their names alone, at how far apart two regions are.

const DIRECTIONS: [&str; 5] = ["north", "south", "east", "west", "central"];

pub(super) fn between(a: &str, b: &str) -> usize {
    let ((a, a_direction), (b, b_direction)) = (split(a), split(b));
    let directions = match (a_direction, b_direction) {
        (a, b) if a == b => 0,
        (Some(_), Some(_)) => 2,
        _ => 1,
    };
    2 * strsim::levenshtein(&a, &b) + directions
}

/// The name with a mark in place of its direction, and that direction.
fn split(region: &str) -> (String, Option<&'static str>) {
    match DIRECTIONS.into_iter().find(|direction| region.contains(direction)) {
        Some(direction) => (region.replacen(direction, ":", 1), Some(direction)),
        None => (region.to_owned(), None),
    }
}
