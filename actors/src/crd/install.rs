//! Puts a CRD into the cluster.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ListParams, PostParams};
use kube::{Api, Client, ResourceExt};
use tokio::time::timeout;
use tracing::info;

use super::decide::{Installed, decide, upgraded};
use super::error::{Cause, InstallError};
use super::{Crd, Owner, wait};

/// Creates the CRD that `define` builds, or upgrades it if this program owns it, and waits until its kind can be used.
///
/// Needs `get`, `list`, `watch`, `create` and `update` on customresourcedefinitions. Writes
/// nothing to a cluster that is up to date.
pub(crate) async fn install(
    client: &Client,
    define: &dyn Fn() -> Crd,
    owner: &Owner,
) -> Result<Installed, InstallError> {
    let whole = || define().stamped(owner);
    let wanted = outline(whole());
    let steps = async {
        let written = timeout(wait::LIMIT, write(Api::all(client.clone()), &wanted, whole)).await;
        let (installed, live) = written.unwrap_or(Err(Cause::Silence))?;
        log(installed, &wanted.name_any());
        wait::until_usable(client, &wanted, outline(live)).await?;
        Ok(installed)
    };
    steps.await.map_err(|cause| InstallError { name: wanted.name_any(), cause })
}

/// Whether RBAC forbids this program even to list the CRD.
pub(crate) async fn is_forbidden(client: &Client, name: &str) -> bool {
    let (api, by_name) = (Api::<CustomResourceDefinition>::all(client.clone()), format!("metadata.name={name}"));
    let listed = timeout(wait::LIMIT, api.list_metadata(&ListParams::default().fields(&by_name))).await;
    matches!(listed, Ok(Err(kube::Error::Api(status))) if status.code == 403)
}

/// The CRD without its schemas, which only a write needs. Holding several CRDs' schemas while waiting would take
/// megabytes that the allocator never returns.
fn outline(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    crd.spec.versions.iter_mut().for_each(|version| version.schema = None);
    crd
}

/// Creates or upgrades the CRD, and returns it as stored. Starts over after a race with another writer.
async fn write(
    api: Api<CustomResourceDefinition>,
    wanted: &CustomResourceDefinition,
    whole: impl Fn() -> CustomResourceDefinition,
) -> Result<(Installed, CustomResourceDefinition), Cause> {
    let (name, params) = (wanted.name_any(), PostParams::default());
    for _ in 0..5 {
        let live = api.get_opt(&name).await;
        let (installed, verb, written) = match live.map_err(|error| Cause::request("get", &error))? {
            None => (Installed::Created, "create", api.create(&params, &whole()).await),
            Some(live) if live.metadata.deletion_timestamp.is_some() => return Err(Cause::Deleted),
            Some(live) => match decide(wanted, &live) {
                Installed::Upgraded => {
                    let next = upgraded(&whole(), live);
                    (Installed::Upgraded, "update", api.replace(&name, &params, &next).await)
                }
                untouched => return Ok((untouched, live)),
            },
        };
        match written {
            Ok(live) => return Ok((installed, live)),
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
            Err(error) => return Err(Cause::request(verb, &error)),
        }
    }
    Err(Cause::Contended)
}

fn log(installed: Installed, crd: &str) {
    match installed {
        Installed::Created => info!(crd, "created a CRD"),
        Installed::Upgraded => info!(crd, "upgraded a CRD"),
        Installed::Current => {}
        Installed::Newer => info!(crd, "keeping a CRD that a later version installed"),
        Installed::Foreign => info!(crd, "keeping a CRD that someone else installed"),
    }
}
