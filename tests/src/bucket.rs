//! A real S3 server with one bucket, for a Seed's backups.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::TryStreamExt;
use http::Method;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::signer::Signer;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use serde_json::{Value, json};
use tempfile::TempDir;
use troupe_sandbox::Process;

use crate::kinds::SECRET;
use crate::{Cluster, eventually, pinned};

const NAME: &str = "backups";
const USER: &str = "troupe-tests";
/// Its credentials, as in a Seed's Secret.
pub const BUCKET_SECRETS: [&str; 2] = ["the-buckets-password", "a-master-key-of-thirty-two-bytes"];

/// MinIO. It ends when this is dropped.
pub struct Bucket {
    program: PathBuf,
    address: SocketAddr,
    server: Option<Process>,
    store: AmazonS3,
    folder: TempDir,
}

impl Bucket {
    /// On loopback.
    pub async fn start() -> Self {
        Self::start_at(&pinned("minio", "2025.01.20").await.expect("MinIO"), "127.0.0.1").await
    }

    /// For the end-to-end cluster, which has an address and a copy of the program of its own.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, which plays no part here")]
    pub async fn start_at(program: &Path, host: &str) -> Self {
        _ = rustls::crypto::ring::default_provider().install_default();
        let address = TcpListener::bind((host, 0)).and_then(|free| free.local_addr()).expect("a free port");
        let folder = tempfile::tempdir().expect("a folder");
        fs::create_dir_all(folder.path().join("data").join(NAME)).expect("the bucket's folder");
        let store = AmazonS3Builder::new()
            .with_endpoint(format!("http://{address}"))
            .with_allow_http(true)
            .with_bucket_name(NAME)
            .with_access_key_id(USER)
            .with_secret_access_key(BUCKET_SECRETS[0])
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() });
        let mut bucket =
            Self { program: program.into(), address, server: None, store: store.build().expect("a client"), folder };
        bucket.resume().await;
        bucket
    }

    /// Ends the server, and keeps its data.
    pub fn stop(&mut self) {
        self.server = None;
    }

    /// Starts it again, at the same address.
    pub async fn resume(&mut self) {
        let log = File::create(self.folder.path().join("log")).expect("a log");
        let server = Process::spawn(&self.program, |command| {
            command.args(["server", "--address", &self.address.to_string(), "data"]).current_dir(self.folder.path());
            command.env_clear().env("HOME", self.folder.path()).stdout(log.try_clone().expect("a log")).stderr(log);
            command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
            command.envs([("MINIO_ROOT_USER", USER), ("MINIO_ROOT_PASSWORD", BUCKET_SECRETS[0])]);
            // It would otherwise look for updates on the internet, and serve a console on every address.
            command.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off"), ("MINIO_CI_CD", "on")]);
        });
        self.server = Some(server.expect("MinIO starts"));
        eventually("the bucket", async || Ok(self.store.list(None).try_next().await?)).await;
    }

    /// The `backup` of a Seed that uses it. The Secret is made in the cluster's namespace.
    pub async fn for_seed(&self, garden: &Cluster) -> Value {
        let [password, key] = BUCKET_SECRETS;
        let files = json!({ "accessKeyID": USER, "secretAccessKey": password, "encryptionKey": key });
        garden.apply(SECRET.object("bucket", json!({ "stringData": files }))).await;
        json!({
            "provider": "s3",
            "region": "us-east-1",
            "providerConfig": { "bucket": NAME, "endpoint": format!("http://{}", self.address) },
            "credentialsRef": { "namespace": garden.namespace(), "name": "bucket" },
        })
    }

    /// The paths of all its objects.
    pub async fn objects(&self) -> Vec<String> {
        self.store.list(None).map_ok(|object| object.location.to_string()).try_collect().await.expect("a list")
    }

    /// An object's bytes.
    pub async fn get(&self, path: &str) -> Vec<u8> {
        self.store.get(&path.into()).await.expect(path).bytes().await.expect(path).into()
    }

    /// Creates or replaces an object.
    pub async fn put(&self, path: &str, bytes: Vec<u8>) {
        self.store.put(&path.into(), bytes.into()).await.expect(path);
    }

    /// For a program that has no credentials.
    pub async fn signed_url(&self, method: Method, path: &str) -> String {
        self.store.signed_url(method, &path.into(), Duration::from_secs(3600)).await.expect(path).into()
    }
}
