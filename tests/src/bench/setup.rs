use std::path::{Path, PathBuf};

use crate::binary::{binary, optimised_binary};

const RUNS: u16 = 5;

/// The options that every benchmark takes.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Options of every benchmark")]
pub struct Setup {
    /// How often to measure each figure [default: 5, or 1 with --tiny]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    runs: Option<u16>,
    /// Use a tiny size and unoptimised programs: it shows that the benchmark works, and nothing else
    #[arg(long, global = true)]
    pub tiny: bool,
    /// Take the programs from this folder instead of building them. A relative path starts at the workspace's root
    #[arg(long, global = true, value_name = "DIR")]
    binaries: Option<PathBuf>,
}

impl Setup {
    /// How often to measure each figure.
    pub fn runs(&self) -> usize {
        self.runs.unwrap_or(self.size(RUNS, 1)).into()
    }

    /// One of two values, by `--tiny`.
    pub fn size<T>(&self, usual: T, tiny: T) -> T {
        if self.tiny { tiny } else { usual }
    }

    /// The path of `troupe` or of a contender, which is built if need be.
    pub fn binary(&self, name: &str) -> PathBuf {
        let Some(folder) = &self.binaries else {
            return if self.tiny { binary(name) } else { optimised_binary(name) };
        };
        // Cargo runs benchmarks in their package's folder, where a relative path would mislead.
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder).join(name);
        assert!(path.is_file(), "--binaries: {} has no program named {name}", folder.display());
        path
    }
}
