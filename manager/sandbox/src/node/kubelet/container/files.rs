//! A folder that stands for a container's file system.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{Container, Volume, VolumeMount};
use tempfile::NamedTempFile;

use crate::host::folder::create_private;
use crate::node::kubelet::pod::PodContext;
use crate::node::kubelet::sources::{SourceRef, Sources};
use crate::node::storage;

/// Translates a container's paths into this machine's.
pub(super) struct Root {
    pub(super) folder: PathBuf,
    pub(super) mounts: Vec<String>,
}

impl Root {
    pub(super) fn path(&self) -> &Path {
        &self.folder
    }

    pub(super) fn locate(&self, path: &str) -> Result<PathBuf> {
        let climbs = Path::new(path).components().any(|part| part == Component::ParentDir);
        ensure!(!climbs, "a local node allows no \"..\" in {path:?}");
        Ok(self.folder.join(path.trim_matches('/')))
    }

    /// Translates every path in `text` that is in a mount. One at the start of a later line is
    /// left alone, since that may be Base64.
    pub(super) fn rewrite(&self, text: &str) -> String {
        let is_mounted = |word: &str| {
            let mut rests = self.mounts.iter().filter_map(|mount| word.strip_prefix(mount));
            rests.any(|rest| !rest.starts_with(|next: char| next.is_alphanumeric() || "-_.".contains(next)))
        };
        let prefix = self.folder.to_string_lossy();
        text.split_inclusive([' ', '=', ',', '"', '\''])
            .flat_map(|word| [if is_mounted(word) { &*prefix } else { "" }, word])
            .collect()
    }
}

pub(super) struct Files {
    root: Root,
    projected: BTreeSet<PathBuf>,
}

impl Files {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { root: Root { folder, mounts: Vec::new() }, projected: BTreeSet::new() }
    }

    pub(super) fn root(&self) -> &Root {
        &self.root
    }

    /// Starts from an empty folder, as a new container does, and puts the volumes in it.
    pub(super) async fn mount(&mut self, cx: &PodContext, container: &Container, sources: &Sources) -> Result<()> {
        if self.root.folder.exists() {
            fs::remove_dir_all(&self.root.folder)?;
        }
        create_private(&self.root.folder)?;
        self.root.mounts.clear();
        for (mount, volume) in mounts(cx, container) {
            let path = mount.mount_path.trim_matches('/');
            ensure!(!path.is_empty(), "a local node cannot mount a volume at /");
            self.root.mounts.push(format!("/{path}"));
            let folder = if let Some(claim) = &volume.persistent_volume_claim {
                storage::folder_of(&cx.node, &cx.namespace, &claim.claim_name).await?
            } else if volume.empty_dir.is_some() {
                cx.folder.join("volumes").join(&volume.name)
            } else if volume.secret.is_some() || volume.config_map.is_some() || volume.projected.is_some() {
                continue;
            } else {
                bail!("a local node does not support the type of the volume {:?}", volume.name);
            };
            let folder = folder.join(mount.sub_path.as_deref().unwrap_or_default());
            let link = self.root.locate(path)?;
            create_private(&folder)?;
            create_private(link.parent().unwrap_or(&link))?;
            // A mount within a lasting volume has left its link there.
            let _ = fs::remove_file(&link);
            symlink(folder, &link).with_context(|| format!("cannot mount {:?}", volume.name))?;
        }
        self.project(cx, container, sources)
    }

    /// Brings the files from Secrets and ConfigMaps up to date, each in one step.
    pub(super) fn project(&mut self, cx: &PodContext, container: &Container, sources: &Sources) -> Result<()> {
        let mut wanted = BTreeMap::new();
        for (mount, volume) in mounts(cx, container) {
            let sub_path = mount.sub_path.as_deref().unwrap_or_default();
            for source_ref in SourceRef::in_volume(volume) {
                for (path, contents) in sources.read(&source_ref)? {
                    if let Ok(path) = Path::new(&path).strip_prefix(sub_path) {
                        let path = format!("{}/{}", mount.mount_path, path.display());
                        wanted.insert(self.root.locate(&path)?, contents);
                    }
                }
            }
        }
        for gone in self.projected.extract_if(.., |path| !wanted.contains_key(path)) {
            let _ = fs::remove_file(gone);
        }
        for (path, contents) in wanted {
            let contents = match String::from_utf8(contents) {
                Ok(text) => self.root.rewrite(&text).into_bytes(),
                Err(binary) => binary.into_bytes(),
            };
            if fs::read(&path).ok().as_ref() != Some(&contents) {
                let folder = path.parent().unwrap_or(&path);
                create_private(folder)?;
                let mut file = NamedTempFile::new_in(folder)?;
                file.write_all(&contents)?;
                file.persist(&path)?;
            }
            self.projected.insert(path);
        }
        Ok(())
    }
}

/// Outer mounts come before those within them.
fn mounts<'a>(cx: &'a PodContext, container: &'a Container) -> Vec<(&'a VolumeMount, &'a Volume)> {
    let volume = |name| cx.spec.volumes.iter().flatten().find(|volume| &volume.name == name);
    let mounts = container.volume_mounts.iter().flatten();
    let mut mounts: Vec<_> = mounts.filter_map(|mount| Some((mount, volume(&mount.name)?))).collect();
    mounts.sort_by_key(|(mount, _)| &mount.mount_path);
    mounts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_in_a_mount_are_rewritten() {
        let root = Root { folder: "/r".into(), mounts: vec!["/pki".into(), "/var/data".into()] };
        for (text, expected) in [
            ("--ca=/pki/a.crt,/pki/b.crt", "--ca=/r/pki/a.crt,/r/pki/b.crt"),
            ("key: /pki/k\n{\"d\":\"/var/data\"}", "key: /r/pki/k\n{\"d\":\"/r/var/data\"}"),
            ("/pki-old /x/pki /var https://pki/ AA\n/pki/", "/pki-old /x/pki /var https://pki/ AA\n/pki/"),
        ] {
            assert_eq!(root.rewrite(text), expected);
        }
        assert!(root.locate("/pki/../../etc").is_err());
    }
}
