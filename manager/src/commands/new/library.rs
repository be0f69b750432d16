//! Where a new operator gets Troupe's crates from.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, ensure};

pub(super) enum Library {
    /// A clone, as the user named it.
    Path(String),
    Git(String),
}

impl Library {
    pub(super) fn find(text: &str) -> Result<Self> {
        // The value goes into TOML, a Dockerfile and a shell's single quotes, and no single escaping suits them all.
        let is_plain = !text.contains(|c: char| c.is_control() || "\"'`$\\".contains(c));
        ensure!(
            is_plain && !text.is_empty(),
            "--library must not be empty, or have quotes, `$`, `\\` or control characters"
        );
        if let Some((scheme, rest)) = text.split_once("://") {
            ensure!(!scheme.is_empty() && !rest.trim_matches('/').is_empty(), "--library: {text:?} is not a whole URL");
            return Ok(Self::Git(text.into()));
        }
        if Path::new(text).join("actors/Cargo.toml").is_file() {
            return Ok(Self::Path(text.into()));
        }
        // Cargo takes git's short form only as a URL.
        let short = text.split_once(':').filter(|(host, _)| host.contains('@') && !host.contains('/'));
        let url = short.map(|(host, path)| Self::Git(format!("ssh://{host}/{}", path.trim_start_matches('/'))));
        url.ok_or_else(|| {
            anyhow!("--library: {text:?} is neither a git URL nor a clone of Troupe: it has no actors/Cargo.toml")
        })
    }

    /// The clone as the new project sees it, from one folder further down.
    pub(super) fn folder(&self) -> Option<String> {
        let Self::Path(path) = self else { return None };
        Some(Path::new("..").join(path).components().collect::<PathBuf>().display().to_string())
    }

    /// The source of the crate in this folder of the repository, for `Cargo.toml`.
    pub(super) fn source(&self, folder: &str) -> String {
        match self {
            Self::Git(url) => format!("git = \"{url}\""),
            Self::Path(_) => format!("path = \"{}/{folder}\"", self.folder().unwrap_or_default()),
        }
    }

    /// The clone's `Cargo.lock`, with the versions that the library was tested with. Cargo prunes the unused entries.
    pub(super) fn lock_file(&self) -> Option<String> {
        let Self::Path(path) = self else { return None };
        fs::read_to_string(Path::new(path).join("Cargo.lock")).ok()
    }
}
