//! Filling a client's caches with a state of the past, which the real server still has.

use std::collections::HashSet;

use super::request::{Match, Request};

pub(super) struct Rewind {
    version: String,
    fills_a_cache: Match,
    /// The selections already listed. A later list of the same one is a live read or a relist, and gets current data.
    listed: HashSet<String>,
    /// Whether any list was answered from the past.
    pub(super) took_effect: bool,
}

impl Rewind {
    pub(super) fn new(version: String, fills_a_cache: Match) -> Self {
        Self { version, fills_a_cache, listed: HashSet::new(), took_effect: false }
    }

    /// The path and query to send in place of the request's own, if any. Later pages follow the first by their token.
    pub(super) fn uri(&self, request: &Request) -> Option<String> {
        let is_wanted = request.verb == "list" && self.fills_a_cache.covers(request);
        if !is_wanted || self.listed.contains(&request.selection()) {
            return None;
        }
        let version = format!("resourceVersion={}&resourceVersionMatch=Exact", self.version);
        Some(format!("{}&{version}", request.uri_with(|pair| !pair.starts_with("resourceVersion"))))
    }

    /// Only a list that succeeds counts, or its retry would fill the cache with the present and test nothing.
    pub(super) fn succeeded(&mut self, request: &Request) {
        self.took_effect |= self.uri(request).is_some();
        if request.verb == "list" {
            self.listed.insert(request.selection());
        }
    }
}
