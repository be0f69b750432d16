use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;

use crate::audit::{Audit, AuditLog};
use crate::auth::kubeconfig::{Credentials, Kubeconfig};
use crate::auth::pki::{Authority, Identity};
use crate::auth::rbac;
use crate::builder::{Builder, strings};
use crate::control_plane::api_server::{self, ApiServer};
use crate::control_plane::components;
use crate::control_plane::etcd::{Etcd, Snapshot};
use crate::control_plane::server::Flags;
use crate::error::{Error, Result, root_cause};
use crate::host::block::Block;
use crate::host::folder::Folder;
use crate::host::process::Process;
use crate::host::programs::Program;
use crate::https::Https;
use crate::manifests;
use crate::node::Node;
use crate::proxy::Proxy;

const ADMIN: &str = "admin";
const ADMINS: &str = "system:masters";

/// A running control plane. Dropping it stops everything.
pub struct Sandbox {
    // Fields drop in this order: clients before their servers, and the folder last.
    node: Option<Node>,
    scheduler: Option<Process>,
    controller_manager: Option<Process>,
    api_server: ApiServer,
    etcd: Etcd,
    kubernetes: Option<String>,
    api_server_flags: Flags,
    audit_log: Option<AuditLog>,
    /// The client certificates that were given out, whose users a proxy can speak for.
    issued: Arc<Mutex<Vec<Identity>>>,
    authority: Authority,
    client: Https,
    _service_addresses: Option<Block>,
    folder: Folder,
}

impl Sandbox {
    /// Starts etcd and kube-apiserver in a temporary folder.
    pub async fn start() -> Result<Self> {
        Self::builder().start().await
    }

    /// A builder for a sandbox with more programs, other flags or persistent state.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) async fn launch(options: Builder) -> Result<Self> {
        let folder = options.dir.as_deref().map_or_else(Folder::temporary, Folder::lasting)?;
        let service_addresses = match options.node {
            true => Some(Block::claim(&folder.node(), "service-addresses").await?),
            false => None,
        };
        let authority = Authority::open(&folder.keys(), "ca")?;
        authority.server(&[])?.write(&folder.keys(), "serving")?;
        let client = Https::new(&authority.certificate, &authority.client("sandbox", Some(ADMINS))?)?;
        let etcd = Etcd::start(&folder).await?;

        let mut flags = api_server::flags(&folder, &etcd.url())?;
        if let Some(block) = &service_addresses {
            flags = flags.overridden_by(&[format!("--service-cluster-ip-range={block}")]);
        }
        let audit_log = options.audit.then(|| folder.logs().join("audit.log"));
        if let Some(log) = &audit_log {
            flags = api_server::audited(flags, log)?;
        }
        let api_server_flags = flags.overridden_by(&options.api_server_flags);
        let (kubernetes, port) = (options.kubernetes, folder.last_port());
        let api_server =
            ApiServer::launch(&folder, kubernetes.clone(), api_server_flags.clone(), client.clone(), port).await?;
        folder.remember_port(api_server.port())?;

        let mut sandbox = Self {
            node: None,
            scheduler: None,
            controller_manager: None,
            api_server,
            etcd,
            kubernetes,
            api_server_flags,
            audit_log: audit_log.map(AuditLog::new),
            issued: Arc::default(),
            authority,
            client,
            _service_addresses: service_addresses,
            folder,
        };
        sandbox.admin(ADMIN)?.write(sandbox.kubeconfig())?;
        sandbox.write_kubeconfig_of(Program::ControllerManager)?;
        let controllers = async {
            if options.controllers.is_empty() {
                return Ok(None);
            }
            let flag = format!("--controllers={}", options.controllers.join(","));
            sandbox.add_controller_manager([flag]).await.map(Some)
        };
        let workers = async {
            if !options.node {
                return Ok((None, None));
            }
            let (folder, client) = (&sandbox.folder, sandbox.client.clone());
            let node = Node::builder(sandbox.admin("local-node")?.text());
            let node = node.start_in(folder).await?;
            sandbox.write_kubeconfig_of(Program::Scheduler)?;
            let scheduler =
                components::start(Program::Scheduler, folder, sandbox.kubernetes.clone(), client, &[]).await?;
            Ok((Some(node), Some(scheduler)))
        };
        (sandbox.controller_manager, (sandbox.node, sandbox.scheduler)) = tokio::try_join!(controllers, workers)?;
        Ok(sandbox)
    }

    /// With [`Builder::node`], the node, whose name is `local`.
    pub fn node(&self) -> Option<&Node> {
        self.node.as_ref()
    }

    /// The folder with the sandbox's state. The programs' logs are in `logs`.
    pub fn dir(&self) -> &Path {
        self.folder.path()
    }

    /// The kubeconfig file of the user `admin`, who may do everything.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.kubeconfig()
    }

    /// With [`Builder::audit`], the file of audit events, one JSON object a line. They include the
    /// bodies of requests, but not those of Secrets.
    pub fn audit_log(&self) -> Option<&Path> {
        self.audit_log.as_ref().map(AuditLog::path)
    }

    /// With [`Builder::audit`], every request that was answered before this call, and every watch that was opened.
    pub async fn audit(&self) -> Result<Audit> {
        let log = self.audit_log.as_ref().ok_or(Error::NotAudited)?;
        log.read(&self.client, &self.api_server.url()).await
    }

    /// Starts a fault-injecting proxy in front of [`api_server`](Self::api_server) or an added server. Give each
    /// replica its own proxy to inject faults into one replica at a time.
    pub fn proxy(&self, server: &ApiServer) -> Result<Proxy> {
        Proxy::start(server.url(), &self.authority.certificate, &self.serving_identity()?, self.issued.clone())
    }

    /// The kubeconfig of a user with this name who may do everything.
    pub fn admin(&self, name: &str) -> Result<Kubeconfig> {
        Ok(self.access(name, Credentials::Certificate(self.authority.client(name, Some(ADMINS))?)))
    }

    /// The kubeconfig of a user who has no rights until a role is bound to the name, as by [`grant`](Self::grant).
    pub fn user(&self, name: &str) -> Result<Kubeconfig> {
        Ok(self.access(name, Credentials::Certificate(self.authority.client(name, None)?)))
    }

    /// Gives a user the rights of the Roles and ClusterRoles in `yaml`, such as a program's `rbac` prints,
    /// and waits until they are in force.
    ///
    /// The roles are stored under names derived from the user's. A Role without a namespace is put in `default`. Other
    /// kinds are skipped, and so are roles that aggregate into `view` and `edit`, which are meant for people.
    pub async fn grant(&self, user: &str, yaml: &str) -> Result<()> {
        rbac::grant(&self.client, &self.api_server.url(), user, yaml).await
    }

    /// Applies each object in `yaml`, such as a program's `webhooks` prints, as `kubectl apply --server-side` would.
    pub async fn apply(&self, yaml: &str) -> Result<()> {
        manifests::apply(&self.client, &self.api_server.url(), yaml).await
    }

    /// A client of the user `admin`, for the Tokio runtime that this is called on.
    pub async fn client(&self) -> Result<kube::Client> {
        let failed = |error: &dyn std::error::Error| Error::Tls(root_cause(error));
        let file = kube::config::Kubeconfig::from_yaml(&self.admin(ADMIN)?.text()).map_err(|error| failed(&error))?;
        let config = kube::Config::from_custom_kubeconfig(file, &Default::default()).await;
        let mut config = config.map_err(|error| failed(&error))?;
        config.proxy_url = None;
        config.try_into().map_err(|error| failed(&error))
    }

    /// A kubeconfig with a new token for a ServiceAccount, valid for a day. The account is created if it does not
    /// exist.
    pub async fn service_account(&self, namespace: &str, name: &str) -> Result<Kubeconfig> {
        let url = format!("{}/api/v1/namespaces/{namespace}/serviceaccounts/{name}", self.api_server.url());
        let account = json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": { "name": name } });
        self.client.apply(&url, account).await?;
        let request = json!({ "spec": { "expirationSeconds": 24 * 60 * 60 } });
        let answer = self.client.post(&format!("{url}/token"), request).await?;
        let Some(token) = answer["status"]["token"].as_str() else {
            return Err(Error::Request { url, reason: "the answer holds no token".into() });
        };
        Ok(self.access(&format!("system:serviceaccount:{namespace}:{name}"), Credentials::Token(token.into())))
    }

    fn access(&self, user: &str, credentials: Credentials) -> Kubeconfig {
        if let Credentials::Certificate(identity) = &credentials {
            self.issued.lock().push(identity.clone());
        }
        let authority = self.authority.certificate.clone();
        Kubeconfig { server: self.api_server.url(), authority, user: user.into(), credentials }
    }

    /// A certificate for a webhook or proxy on loopback, signed by [`Kubeconfig::authority`].
    pub fn serving_identity(&self) -> Result<Identity> {
        self.authority.server(&[])
    }

    /// The API server that kubeconfigs point to.
    pub fn api_server(&self) -> &ApiServer {
        &self.api_server
    }

    /// Starts one more API server on the same etcd and audit log, with the first one's flags and
    /// these. It runs until it is dropped.
    pub async fn add_api_server(&self, flags: impl IntoIterator<Item = impl Into<String>>) -> Result<ApiServer> {
        let flags = self.api_server_flags.clone().overridden_by(&strings(flags));
        ApiServer::launch(&self.folder, self.kubernetes.clone(), flags, self.client.clone(), None).await
    }

    /// Starts a kube-controller-manager, which runs until it is dropped. Unless the flags say
    /// otherwise, it collects garbage and takes part in no election.
    pub async fn add_controller_manager(&self, flags: impl IntoIterator<Item = impl Into<String>>) -> Result<Process> {
        let flags = strings(flags);
        components::start(
            Program::ControllerManager,
            &self.folder,
            self.kubernetes.clone(),
            self.client.clone(),
            &flags,
        )
        .await
    }

    fn write_kubeconfig_of(&self, program: Program) -> Result<()> {
        self.admin(program.name())?.write(components::kubeconfig(&self.folder, program))
    }

    /// Where etcd listens, for an API server that is to reach it through a relay (`--etcd-servers`).
    pub fn etcd_url(&self) -> String {
        self.etcd.url()
    }

    /// Makes etcd forget every version but the latest. An API server's watch cache remembers more
    /// until the server restarts.
    pub async fn compact(&self) -> Result<()> {
        self.etcd.compact().await
    }

    /// Copies etcd's current data. Requests are paused briefly during the copy.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        self.etcd.snapshot().await
    }

    /// Returns to a snapshot, so that resource versions run backwards, and restarts the API server.
    /// Stop any added API servers first.
    pub async fn restore(&self, snapshot: &Snapshot) -> Result<()> {
        self.api_server.stop().await;
        self.etcd.restore(snapshot).await?;
        self.api_server.start().await
    }
}

impl fmt::Debug for Sandbox {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Sandbox")
            .field("dir", &self.dir())
            .field("url", &self.api_server.url())
            .finish_non_exhaustive()
    }
}
