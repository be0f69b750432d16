use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use troupe_sandbox::{Builder, Credentials, Kubeconfig, Node, Sandbox};

use crate::kinds::{CLUSTER_ROLE, CLUSTER_ROLE_BINDING, NAMESPACE};

/// The user that a test's own requests come from.
const TESTER: &str = "tester";
/// An idle control plane takes a twentieth of a core. So when one starts, the shared ones that no test has asked for in
/// this long are stopped.
const LINGER: Duration = Duration::from_secs(30);

static SHARED: Mutex<BTreeMap<&str, SharedPlane>> = Mutex::new(BTreeMap::new());

/// A control plane as one test sees it: an admin's client, and a namespace of its own in which
/// namespaced objects are looked for and put.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) plane: Arc<Plane>,
    client: kube::Client,
    namespace: String,
}

/// The part that tests can share, since it belongs to none of their runtimes.
#[derive(Default)]
pub(crate) struct Plane {
    /// Absent from a cluster that was started elsewhere.
    sandbox: Option<Sandbox>,
    /// The plural and whether it is namespaced, by API version and kind.
    pub(crate) discovered: Mutex<BTreeMap<(String, String), (String, bool)>>,
    names: AtomicUsize,
    prepared: OnceCell<()>,
}

struct SharedPlane {
    plane: Arc<OnceCell<Arc<Plane>>>,
    asked_for: Instant,
}

impl SharedPlane {
    fn is_wanted(&self) -> bool {
        let is_awaited = Arc::strong_count(&self.plane) > 1;
        let is_in_use = self.plane.get().is_some_and(|plane| Arc::strong_count(plane) > 1);
        is_awaited || is_in_use || self.asked_for.elapsed() < LINGER
    }
}

impl Plane {
    async fn start(builder: Builder) -> Arc<Self> {
        let idle: Vec<_> = SHARED.lock().extract_if(.., |_, shared| !shared.is_wanted()).collect();
        // Outside the lock, since it waits for the servers to end.
        drop(idle);
        let sandbox = builder.audit().start().await.unwrap_or_else(|error| panic!("{error}"));
        Arc::new(Self { sandbox: Some(sandbox), names: AtomicUsize::new(1), ..Self::default() })
    }

    fn sandbox(&self) -> &Sandbox {
        self.sandbox.as_ref().expect("the cluster is a sandbox")
    }
}

impl Cluster {
    /// A control plane for this test alone.
    pub async fn start() -> Self {
        Self::start_with(Sandbox::builder()).await
    }

    /// A control plane for this test alone, with controllers or flags.
    pub async fn start_with(builder: Builder) -> Self {
        Self::enter(Plane::start(builder).await).await
    }

    /// The control plane that an earlier one left in the builder's folder, in the namespace `default`.
    pub async fn resume(builder: Builder) -> Self {
        Self::connect(Plane::start(builder).await).await
    }

    /// The control plane for every test that keeps to its namespace and disturbs no server.
    pub async fn shared() -> Self {
        Self::shared_as("shared", Sandbox::builder()).await
    }

    /// The control plane of the tests that give this name. The first one's builder starts it, and starts
    /// it again if it was stopped for being idle.
    pub async fn shared_as(name: &'static str, builder: Builder) -> Self {
        let plane = {
            let mut all = SHARED.lock();
            let plane = all.remove(name).map(|shared| shared.plane).unwrap_or_default();
            all.insert(name, SharedPlane { plane: plane.clone(), asked_for: Instant::now() });
            plane
        };
        Self::enter(plane.get_or_init(|| Plane::start(builder)).await.clone()).await
    }

    /// Does `work`, unless a test has already prepared this control plane.
    pub async fn prepare(&self, work: impl Future<Output = ()>) {
        self.plane.prepared.get_or_init(|| work).await;
    }

    /// The objects of the cluster that a kubeconfig file names, in the namespace `default`. It has no sandbox.
    pub async fn at(kubeconfig: &Path) -> Self {
        let file = kube::config::Kubeconfig::read_from(kubeconfig).expect("a valid kubeconfig");
        // A Pod that does not answer is a 503 from the API server, which kube would retry for minutes.
        Self { plane: Arc::default(), client: connect_with(file, false).await, namespace: "default".into() }
    }

    async fn enter(plane: Arc<Plane>) -> Self {
        Self::connect(plane).await.in_new_namespace().await
    }

    async fn connect(plane: Arc<Plane>) -> Self {
        let client = connect(&plane.sandbox().admin(TESTER).expect("a certificate")).await;
        Self { plane, client, namespace: "default".into() }
    }

    /// The same cluster, in a namespace that this creates.
    pub async fn in_new_namespace(&self) -> Self {
        let namespace = self.unique("test");
        self.create(NAMESPACE.object(&namespace, json!({}))).await;
        self.in_namespace(&namespace)
    }

    /// The same cluster, in another namespace.
    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self.clone() }
    }

    /// This handle's namespace. No other has the same name, so it also makes a good prefix for
    /// cluster-scoped objects.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// A name that is new to this control plane. All with one prefix have one length.
    pub fn unique(&self, prefix: &str) -> String {
        format!("{prefix}-{:04}", self.plane.names.fetch_add(1, Ordering::Relaxed))
    }

    /// An admin's client.
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// A client for another user or server.
    pub async fn client_for(&self, kubeconfig: &Kubeconfig) -> kube::Client {
        connect(kubeconfig).await
    }

    /// The programs: to stop, add, compact or restore them.
    pub fn sandbox(&self) -> &Sandbox {
        self.plane.sandbox()
    }

    /// The local node of a sandbox that was built with one.
    pub fn node(&self) -> &Node {
        self.sandbox().node().expect("the sandbox has a node")
    }

    /// The objects of another cluster, such as a Shoot, in its namespace `default`. The sandbox, its
    /// users and its audit log remain this one's.
    pub async fn log_in(&self, kubeconfig: &str) -> Self {
        Self { client: connect_to(kubeconfig).await, ..self.in_namespace("default") }
    }

    /// A new user who may do everything.
    pub fn new_admin(&self) -> Kubeconfig {
        self.sandbox().admin(&self.unique("admin")).expect("a certificate")
    }

    /// A new user who may do nothing until [`grant`](Self::grant) says so.
    pub fn new_user(&self) -> Kubeconfig {
        self.sandbox().user(&self.unique("user")).expect("a certificate")
    }

    /// Makes this list of RBAC rules the user's rights in the whole cluster, replacing earlier ones.
    /// The API server takes a moment to enforce them.
    pub async fn grant(&self, user: &str, rules: Value) {
        self.apply(CLUSTER_ROLE.object(user, json!({ "rules": rules }))).await;
        let binding = json!({
            "roleRef": { "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": user },
            "subjects": [{ "kind": "User", "name": user }],
        });
        self.apply(CLUSTER_ROLE_BINDING.object(user, binding)).await;
    }

    /// [Grants](Self::grant) a user every right.
    pub async fn grant_everything(&self, user: &str) {
        self.grant(user, json!([{ "apiGroups": ["*"], "resources": ["*"], "verbs": ["*"] }])).await;
    }

    /// Replaces `file` with a new token of a service account, as a kubelet does, and returns a user who reads it.
    pub async fn token_file_user(&self, account: &str, file: &Path) -> Kubeconfig {
        let mut user = self.sandbox().service_account(self.namespace(), account).await.expect("a token");
        let Credentials::Token(token) = &user.credentials else { unreachable!("accounts have tokens") };
        let draft = file.with_extension("new");
        std::fs::write(&draft, token).and_then(|()| std::fs::rename(draft, file)).expect("a token file");
        user.credentials = Credentials::TokenFile(file.to_owned());
        user
    }

    /// A path where nothing is yet, and that goes with the control plane.
    pub fn scratch(&self, name: &str) -> PathBuf {
        self.sandbox().dir().join(self.unique(name))
    }
}

async fn connect(kubeconfig: &Kubeconfig) -> kube::Client {
    connect_to(&kubeconfig.text()).await
}

async fn connect_to(kubeconfig: &str) -> kube::Client {
    connect_with(kube::config::Kubeconfig::from_yaml(kubeconfig).expect("a valid kubeconfig"), true).await
}

async fn connect_with(file: kube::config::Kubeconfig, retries: bool) -> kube::Client {
    let mut config =
        kube::Config::from_custom_kubeconfig(file, &Default::default()).await.expect("a usable kubeconfig");
    config.proxy_url = None;
    config.default_retry = retries;
    kube::Client::try_from(config).expect("a client")
}
