//! Narrowing a watch.

/// Which objects of a kind to watch. The API server applies it, so the others cost nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector {
    pub(crate) labels: Option<String>,
    pub(crate) fields: Option<String>,
}

impl Selector {
    /// The objects that match a label selector, such as `tier=edge,!canary`.
    pub fn labels(selector: impl Into<String>) -> Self {
        Self { labels: Some(selector.into()), fields: None }
    }

    /// The objects that match a field selector, such as `metadata.name=web`.
    pub fn fields(selector: impl Into<String>) -> Self {
        Self { labels: None, fields: Some(selector.into()) }
    }

    /// The objects that match both selectors.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        let both = |a, b| [a, b].into_iter().flatten().filter(|it: &String| !it.is_empty()).reduce(|a, b| a + "," + &b);
        Self { labels: both(self.labels, other.labels), fields: both(self.fields, other.fields) }
    }
}
