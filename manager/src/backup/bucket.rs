//! A Seed's backup bucket. Only the manager has its credentials and master key; the agent gets signed URLs.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use object_store::{
    ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder},
    path::Path,
    signer::Signer,
};
use serde::{Serialize, de::DeserializeOwned};
use troupe_actors::{Context, Key, RawClient, config::text};

use super::{
    Contents, Owner,
    cipher::{self, CipherError},
    time_of,
};
use crate::{
    agent::{Download, PARTS, Upload},
    api::extended::SeedBackup,
};

const SHORTEST_KEY: usize = 32;
const TIME_LIMIT: Duration = Duration::from_secs(10);
const URL_LIFETIME: Duration = Duration::from_secs(2 * 60 * 60);
/// The size limit for a manifest or an owner. A manifest is about 5 KiB, and the schema bounds the spec in it.
const LARGEST_DOCUMENT: u64 = 4 << 20;

/// The message is shown to a Shoot's owner, so it names neither the bucket nor the Secret. The cause is only logged.
#[derive(Debug, thiserror::Error)]
pub(crate) enum BucketError {
    #[error("the Seed has no bucket for backups")]
    None,
    #[error("the Secret of the Seed's bucket {0}")]
    Credentials(String),
    #[error("the Seed's bucket is unreachable or refuses access. The manager's log says why")]
    Store(#[from] object_store::Error),
    #[error(transparent)]
    Cipher(#[from] CipherError),
}

pub(crate) struct Bucket {
    store: AmazonS3,
    master_key: Vec<u8>,
}

impl Bucket {
    /// Reads the bucket's Secret. Also releases the reconcile's worker slot, because a bucket can be slow.
    pub(crate) async fn open(settings: &SeedBackup, client: &RawClient, cx: &Context) -> Result<Self, BucketError> {
        let (source, home) = (&settings.credentials_ref, cx.home());
        let secret =
            client.api::<Secret>().get::<Secret>(&home, &Key::new(Some(&source.namespace), &source.name)).await;
        let unusable = |why: &str| BucketError::Credentials(why.into());
        let secret = secret.map_err(|_| unusable("cannot be read"))?.ok_or_else(|| unusable("does not exist"))?;
        cx.release_worker();
        Self::new(settings, secret)
    }

    fn new(settings: &SeedBackup, secret: Secret) -> Result<Self, BucketError> {
        let mut files = secret.data.unwrap_or_default();
        let unusable = |key: &str, why: &str| BucketError::Credentials(format!("needs the key {key}, {why}"));
        let mut word = |key| {
            let text = files.remove(key).and_then(|bytes| Some(text::decode(&bytes.0).ok()?.trim().to_owned()));
            let is_word = |text: &String| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
            text.filter(is_word).ok_or_else(|| unusable(key, "with one word of ASCII"))
        };
        let (id, secret_key) = (word("accessKeyID")?, word("secretAccessKey")?);
        // Not trimmed, because any byte of a random key may look like a newline.
        let master_key = files.remove("encryptionKey").map(|key| key.0).filter(|key| key.len() >= SHORTEST_KEY);
        let master_key = master_key.ok_or_else(|| unusable("encryptionKey", "with 32 or more random bytes"))?;

        let mut builder = AmazonS3Builder::new()
            .with_region(&settings.region)
            .with_bucket_name(&settings.provider_config.bucket)
            .with_access_key_id(id)
            .with_secret_access_key(secret_key)
            // Not every S3 server supports bulk deletion.
            .with_disable_bulk_delete(true)
            // The next reconcile is the retry.
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
            .with_client_options(ClientOptions::new().with_allow_http(true).with_timeout(TIME_LIMIT));
        if let Some(endpoint) = &settings.provider_config.endpoint {
            builder = builder.with_endpoint(endpoint.trim_end_matches('/'));
        }
        Ok(Self { store: builder.build()?, master_key })
    }

    /// The names of a cluster's complete backups, oldest first.
    pub(crate) async fn backups(&self, cluster: &str) -> Result<Vec<String>, BucketError> {
        let mut names = self.names_in(&path(&["manifests", cluster])).await?;
        names.retain(|name| time_of(name).is_some());
        names.sort();
        Ok(names)
    }

    pub(crate) async fn contents(&self, cluster: &str, backup: &str) -> Result<Option<Contents>, BucketError> {
        self.read(&path(&["manifests", cluster, backup])).await
    }

    pub(crate) async fn owner(&self, cluster: &str) -> Result<Option<Owner>, BucketError> {
        self.read(&path(&["owners", cluster])).await
    }

    pub(crate) async fn set_owner(&self, cluster: &str, owner: &Owner) -> Result<(), BucketError> {
        let path = path(&["owners", cluster]);
        self.store.put(&path, self.seal(&path, owner)?.into()).await?;
        Ok(())
    }

    /// What the agent needs in order to write one backup, and nothing else.
    pub(crate) async fn upload(&self, cluster: &str, backup: &str, contents: &Contents) -> Result<Upload, BucketError> {
        let manifest = path(&["manifests", cluster, backup]);
        Ok(Upload {
            key: contents.data_key,
            parts: self.parts(Method::PUT, cluster, backup).await?,
            manifest: self.seal(&manifest, contents)?,
            manifest_url: self.store.signed_url(Method::PUT, &manifest, URL_LIFETIME).await?.into(),
        })
    }

    pub(crate) async fn download(
        &self,
        cluster: &str,
        backup: &str,
        key: cipher::Key,
    ) -> Result<Download, BucketError> {
        Ok(Download { key, parts: self.parts(Method::GET, cluster, backup).await? })
    }

    /// Deletes all but the newest `keep` backups, and the parts of failed attempts that are older than the newest
    /// backup. Returns the names of the backups that remain.
    pub(crate) async fn prune(&self, cluster: &str, keep: usize) -> Result<Vec<String>, BucketError> {
        let mut old = self.backups(cluster).await?;
        let kept = old.split_off(old.len().saturating_sub(keep.max(1)));
        self.delete(old.iter().map(|backup| path(&["manifests", cluster, backup])).collect()).await?;
        let is_left_over = |part: &Path| {
            let backup = part.parts().nth(3).map(|name| name.as_ref().to_owned()).unwrap_or_default();
            !kept.contains(&backup) && Some(&backup) < kept.last()
        };
        let parts = self.list(&path(&["data", cluster])).await?;
        self.delete(parts.into_iter().filter(is_left_over).collect()).await?;
        Ok(kept)
    }

    /// Deletes the backups of deleted clusters whose retention has expired. `is_alive` only saves requests.
    pub(crate) async fn expire(&self, is_alive: impl Fn(&str) -> bool, now: Timestamp) -> Result<(), BucketError> {
        for cluster in self.names_in(&path(&["owners"])).await?.iter().filter(|cluster| !is_alive(cluster)) {
            let owner = match self.owner(cluster).await {
                // Another Seed may share the bucket, with a key of its own.
                Err(BucketError::Cipher(_)) => continue,
                owner => owner?,
            };
            if owner.and_then(|owner| owner.expires).is_some_and(|expires| expires <= now) {
                for folder in ["manifests", "data"] {
                    self.delete(self.list(&path(&[folder, cluster])).await?).await?;
                }
                self.delete(vec![path(&["owners", cluster])]).await?;
                tracing::info!(cluster, "deleted the backups of a cluster that is gone");
            }
        }
        Ok(())
    }

    async fn parts(&self, method: Method, cluster: &str, backup: &str) -> Result<Vec<String>, BucketError> {
        let parts = Vec::from_iter((0..PARTS).map(|part| path(&["data", cluster, backup, &part.to_string()])));
        Ok(self.store.signed_urls(method, &parts, URL_LIFETIME).await?.into_iter().map(String::from).collect())
    }

    /// Encrypts a document under a key derived from its path. The path includes the cluster, so each Shoot has its own
    /// keys, and an object that is copied to another path does not decrypt.
    fn seal(&self, path: &Path, document: &impl Serialize) -> Result<Vec<u8>, CipherError> {
        cipher::seal(&self.master_key, path.as_ref(), serde_json::json!(document).to_string().into())
    }

    async fn read<T: DeserializeOwned>(&self, path: &Path) -> Result<Option<T>, BucketError> {
        let sealed = match self.store.get(path).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            Ok(found) if found.meta.size > LARGEST_DOCUMENT => return Err(CipherError::Unauthentic.into()),
            found => found?.bytes().await?,
        };
        let document = cipher::open(&self.master_key, path.as_ref(), &sealed)?;
        Ok(Some(serde_json::from_slice(&document).map_err(|_| CipherError::Unauthentic)?))
    }

    async fn names_in(&self, folder: &Path) -> Result<Vec<String>, BucketError> {
        Ok(self.list(folder).await?.iter().filter_map(|path| path.filename().map(String::from)).collect())
    }

    async fn list(&self, folder: &Path) -> Result<Vec<Path>, BucketError> {
        Ok(self.store.list(Some(folder)).map_ok(|object| object.location).try_collect().await?)
    }

    async fn delete(&self, paths: Vec<Path>) -> Result<(), BucketError> {
        self.store.delete_stream(stream::iter(paths).map(Ok).boxed()).try_collect::<Vec<_>>().await?;
        Ok(())
    }
}

/// An object's path. Each segment is escaped, so none can point outside its folder.
fn path(parts: &[&str]) -> Path {
    Path::from_iter(["troupe"].iter().chain(parts).copied())
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;

    use super::*;

    #[test]
    fn credentials_are_taken_as_editors_save_them_and_a_short_key_is_refused() {
        let refusal = |id: &str, key: &str| {
            let files = [("accessKeyID", id), ("secretAccessKey", "secret\n"), ("encryptionKey", key)];
            let data = files.map(|(name, text)| (name.into(), ByteString(text.into())));
            let mut settings = SeedBackup::default();
            settings.provider_config.bucket = "bucket".into();
            Bucket::new(&settings, Secret { data: Some(data.into()), ..Secret::default() })
                .err()
                .map(|it| it.to_string())
        };
        crate::agent::choose_cryptography();
        assert_eq!(refusal("\u{feff}id\r\n", &"k".repeat(32)), None);
        assert!(refusal("id", &"k".repeat(31)).unwrap().contains("encryptionKey"));
        assert!(refusal("i\nd", &"k".repeat(32)).unwrap().contains("accessKeyID"));
    }
}
