//! Finding the cluster the way kubectl does, and then the way a Pod does.

mod context;
mod document;
mod file;
mod proxy;
mod settings;
pub(crate) mod untrusted;

use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;

use super::{Endpoint, Keyring, Term, Transport, credentials::Credentials};
use crate::core::explain;

const POD: &str = "the Pod's service account";

/// The kubeconfig is missing, cannot be read, or does not lead to a cluster.
#[derive(Debug, thiserror::Error)]
#[error("{origin}: {problem}")]
pub struct ConnectError {
    origin: String,
    problem: String,
}

impl ConnectError {
    fn new(origin: &str, problem: impl Into<String>) -> Self {
        Self { origin: origin.to_owned(), problem: problem.into() }
    }
}

/// Returns a client that finds its cluster as `run` does, for use in a program's other commands.
///
/// Its requests are not fenced by leader election. Call this within a Tokio runtime.
pub fn connect_unfenced(
    program: &str,
    kubeconfig: Option<&Path>,
    context: Option<&str>,
) -> Result<kube::Client, ConnectError> {
    let endpoint =
        Endpoint::new(ClusterConfig::find(kubeconfig, context)?.into_keyring(), program, None, Default::default());
    Ok(Transport::new(endpoint, Term::endless()).into_client())
}

pub(crate) struct ClusterConfig {
    pub(crate) context: String,
    config: kube::Config,
    credentials: Option<Credentials>,
}

impl ClusterConfig {
    pub(crate) fn find(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Self, ConnectError> {
        let files = kubeconfig.map_or_else(usual_files, |file| Ok(vec![file.to_owned()]))?;
        let (origin, cluster) = if files.is_empty() {
            (POD.to_owned(), Self::of_pod(context)?)
        } else {
            let origin = describe(&files);
            let cluster = Self::of_kubeconfig(&read(&files)?, context);
            let cluster = cluster.map_err(|problem| ConnectError::new(&origin, problem))?;
            (origin, cluster)
        };
        // Bad keys or a failing exec plugin are reported now, and not by every actor for ever.
        let credentials =
            Credentials::load(&cluster.config).map_err(|error| ConnectError::new(&origin, explain(&*error)))?;
        Ok(Self { credentials: Some(credentials), ..cluster })
    }

    pub(crate) fn new(context: String, config: kube::Config) -> Self {
        Self { context, config, credentials: None }
    }

    /// Call this on a runtime that no controller can block.
    pub(crate) fn into_keyring(self) -> Arc<Keyring> {
        Keyring::new(self.config, self.credentials)
    }

    /// The server's URL, without any password that it holds.
    pub(crate) fn server(&self) -> String {
        let url = self.config.cluster_url.to_string();
        let userinfo = self.config.cluster_url.authority().and_then(|authority| authority.as_str().rsplit_once('@'));
        userinfo.map_or(url.clone(), |(userinfo, _)| url.replacen(&format!("{userinfo}@"), "", 1))
    }

    fn of_pod(context: Option<&str>) -> Result<Self, ConnectError> {
        if context.is_some() || env::var_os("KUBERNETES_SERVICE_HOST").is_none() {
            return Err(ConnectError::new(
                "no kubeconfig",
                "give --kubeconfig, set KUBECONFIG, create ~/.kube/config, or run in a Pod without --context",
            ));
        }
        let config = kube::Config::incluster();
        let config = config.map_err(|error| ConnectError::new(POD, explain(&error)))?;
        Ok(Self::new("in-cluster".into(), config))
    }

    fn of_kubeconfig(documents: &[Value], context: Option<&str>) -> Result<Self, String> {
        let context = context.or_else(|| documents.iter().find_map(|document| document["current-context"].as_str()));
        let context = context.ok_or("it has no current-context, and --context is not given")?;
        Ok(Self::new(context.to_owned(), context::config(documents, context)?))
    }
}

/// The files of `KUBECONFIG` that exist, or else `~/.kube/config` if it does.
fn usual_files() -> Result<Vec<PathBuf>, ConnectError> {
    let Some(listed) = env::var_os("KUBECONFIG").filter(|listed| !listed.is_empty()) else {
        let home = env::home_dir().map(|home| home.join(".kube").join("config"));
        return Ok(home.into_iter().filter(|file| file.exists()).collect());
    };
    let files: Vec<_> = env::split_paths(&listed).filter(|file| file.exists()).collect();
    if files.is_empty() {
        // Falling back could reach a cluster that the user did not mean.
        return Err(ConnectError::new("KUBECONFIG", format!("none of the files in {listed:?} exists")));
    }
    Ok(files)
}

fn describe(files: &[PathBuf]) -> String {
    let names: Vec<_> = files.iter().map(|file| format!("{file:?}")).collect();
    format!("kubeconfig {}", names.join(", "))
}

fn read(files: &[PathBuf]) -> Result<Vec<Value>, ConnectError> {
    let read = |file| file::read(file).map_err(|problem| ConnectError::new(&describe(&[file.into()]), problem));
    Ok(files.iter().map(PathBuf::as_path).map(read).collect::<Result<Vec<_>, _>>()?.concat())
}
