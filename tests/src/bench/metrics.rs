use crate::{cluster::Cluster, manager::Manager};

/// One scrape of a program's metrics.
pub struct Metrics(String);

/// The labels of one series.
pub struct Labels<'a>(&'a str);

impl Metrics {
    /// Those of a manager. Answering costs it a little CPU.
    pub async fn of(manager: &Manager) -> Self {
        Self(manager.get("metrics", "/metrics").await.1)
    }

    /// Those of the API server.
    pub async fn of_api_server(cluster: &Cluster) -> anyhow::Result<Self> {
        Ok(Self(cluster.client().request_text(http::Request::get("/metrics").body(Vec::new())?).await?))
    }

    /// As it was served.
    pub fn text(&self) -> &str {
        &self.0
    }

    /// The sum of all series with this name.
    pub fn sum(&self, name: &str) -> f64 {
        self.sum_where(name, |_| true)
    }

    /// The sum of the series with this name whose labels pass a test.
    pub fn sum_where(&self, name: &str, test: impl Fn(&Labels) -> bool) -> f64 {
        let value = |line: &str| {
            let (labels, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let labels = if labels.is_empty() { labels } else { labels.strip_prefix('{')?.strip_suffix("\"}")? };
            value.parse::<f64>().ok().filter(|_| test(&Labels(labels)))
        };
        // An empty `sum` of floats is -0.
        self.0.lines().filter_map(value).fold(0.0, |sum, value| sum + value)
    }
}

impl Labels<'_> {
    /// A label's value, or nothing.
    pub fn get(&self, name: &str) -> &str {
        self.0.split("\",").find_map(|pair| pair.strip_prefix(name)?.strip_prefix("=\"")).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_labels_match_whole() {
        let text = [r#"a{resource="x",subresource="y"} 1"#, r#"a{resource="y",subresource=""} 2"#, "a 4", "a_sum 8"];
        let metrics = Metrics(text.join("\n"));
        assert_eq!(metrics.sum("a"), 7.0);
        assert_eq!(metrics.sum_where("a", |labels| labels.get("resource") == "y"), 2.0);
        assert_eq!(metrics.sum_where("a", |labels| labels.get("subresource") == "y"), 1.0);
    }
}
