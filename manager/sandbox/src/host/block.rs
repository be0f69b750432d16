//! Shares out `127.0.0.0/8` between the sandboxes and nodes of one machine.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::time::Duration;
use std::{fmt, fs, io};

use super::folder::{create_private, write_private};
use crate::error::{Error, Result};

/// A block is claimed by listening on this port at its last address. Unlike a lock file, that is visible to every user,
/// and to exactly the processes that share these addresses.
const CLAIM_PORT: u16 = 30_001;
const ATTEMPTS: usize = 20;

/// Why this machine can have no local node, and so needs no block.
pub(crate) fn unsupported() -> Option<&'static str> {
    if !cfg!(target_os = "linux") {
        Some("each Pod needs a loopback address of its own, and this system has only 127.0.0.1")
    } else if !cfg!(target_arch = "x86_64") {
        Some("the programs that stand in for images are pinned for x86-64 only")
    } else {
        None
    }
}

/// 256 loopback addresses that nobody else uses while this value lives.
#[derive(Debug)]
pub(crate) struct Block {
    first: Ipv4Addr,
    _claim: TcpListener,
}

impl Block {
    /// Claims the block that the file `name` in `folder` records, or else any free one and records it.
    pub(crate) async fn claim(folder: &Path, name: &str) -> Result<Self> {
        if let Some(reason) = unsupported() {
            return Err(Error::Node(reason.into()));
        }
        create_private(folder)?;
        let record = folder.join(name);
        let recorded = fs::read_to_string(&record).ok();
        let recorded = recorded.and_then(|text| text.trim().parse().ok());
        let recorded = recorded.filter(Ipv4Addr::is_loopback);
        // The lower half of the range has the machine's own services and node-less sandboxes.
        let any = || Ipv4Addr::new(127, fastrand::u8(128..255), fastrand::u8(..), 0);
        let mut attempts = 1;
        loop {
            let first = recorded.unwrap_or_else(any);
            match Self::try_claim(first) {
                Ok(block) => return write_private(&record, &format!("{first}\n")).map(|()| block),
                Err(error) if attempts == ATTEMPTS => {
                    return Err(Error::Node(format!(
                        "cannot claim the addresses {first}/24 for {}: {error}",
                        record.display()
                    )));
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
            attempts += 1;
        }
    }

    fn try_claim(first: Ipv4Addr) -> io::Result<Self> {
        let _claim = TcpListener::bind((nth(first, u8::MAX), CLAIM_PORT))?;
        Ok(Self { first, _claim })
    }

    pub(crate) fn address(&self, index: u8) -> Ipv4Addr {
        nth(self.first, index)
    }
}

fn nth(first: Ipv4Addr, index: u8) -> Ipv4Addr {
    let [a, b, c, _] = first.octets();
    Ipv4Addr::new(a, b, c, index)
}

impl fmt::Display for Block {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/24", self.first)
    }
}

#[cfg(all(test, target_os = "linux", target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_block_has_one_holder_and_returns_to_the_folder_that_had_it() {
        let folder = tempfile::tempdir().unwrap();
        let first = Block::claim(folder.path(), "a").await.unwrap();
        let other = Block::claim(folder.path(), "b").await.unwrap();
        assert_ne!(first.to_string(), other.to_string());

        let refusal = Block::claim(folder.path(), "a").await.unwrap_err();
        let range = first.to_string();
        assert!(refusal.to_string().contains(&range), "{refusal}");
        drop(first);
        assert_eq!(Block::claim(folder.path(), "a").await.unwrap().to_string(), range);
    }
}
