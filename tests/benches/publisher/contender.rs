//! Who takes part.

use std::path::PathBuf;

use troupe_tests::bench::Setup;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Contender {
    Go,
    Kube,
    KubeViews,
    Floor,
    Troupe,
    Traced,
}

impl Contender {
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Go => "kube-controller-manager (its one worker)",
            Self::Kube => "kube's `Controller`, tuned",
            Self::KubeViews => "The same, with Troupe's views and replies",
            Self::Floor => "The floor: no queue, no recovery",
            Self::Troupe => "Troupe, with election and metrics",
            Self::Traced => "The same, tracing every reconcile",
        }
    }

    /// Builds it. Go's comes with the sandbox.
    pub(crate) fn program(self, setup: &Setup) -> Option<PathBuf> {
        let name = match self {
            Self::Go => return None,
            Self::Kube => "publisher-kube",
            Self::KubeViews => "publisher-kube-views",
            Self::Floor => "publisher-floor",
            Self::Troupe | Self::Traced => "publisher-troupe",
        };
        Some(setup.binary(name))
    }
}
