//! A bearer token in a file that is rotated. kube's own reader cannot use one that ends in a line break.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use http::HeaderValue;
use kube::{client::AuthError, config::AuthInfo};

const LARGEST: u64 = 1 << 20;

pub(super) struct TokenFile {
    path: PathBuf,
    last: HeaderValue,
}

impl TokenFile {
    /// The user's token file, if any. As in kubectl, it beats a token beside it.
    pub(super) fn of(user: &AuthInfo) -> Result<Option<Self>, AuthError> {
        let Some(path) = user.token_file.as_ref().map(PathBuf::from) else {
            return Ok(None);
        };
        match read(&path) {
            Ok(last) => Ok(Some(Self { path, last })),
            Err(_) if user.token.is_some() => Ok(None),
            Err(error) => Err(AuthError::ReadTokenFile(error, path)),
        }
    }

    /// The `Authorization` header. While the file is being replaced, the last one still serves.
    pub(super) fn latest(&mut self) -> HeaderValue {
        if let Ok(header) = read(&self.path) {
            self.last = header;
        }
        self.last.clone()
    }
}

fn read(path: &Path) -> io::Result<HeaderValue> {
    let text = io::read_to_string(File::open(path)?.take(LARGEST + 1))?;
    let header = HeaderValue::try_from(format!("Bearer {}", text.trim())).ok();
    let mut header = header
        .filter(|_| !text.trim().is_empty() && text.len() as u64 <= LARGEST)
        .ok_or_else(|| io::Error::other("it must hold one line of at most 1 MiB"))?;
    header.set_sensitive(true);
    Ok(header)
}
