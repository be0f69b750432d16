//! Puts a CRD into the cluster.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use tokio::time::timeout;
use tracing::info;

use super::decide::{Installed, decide, upgraded};
use super::error::{Cause, InstallError};
use super::{Crd, Owner, wait};

/// Creates or upgrades `crd` if that is ours to do, and waits until its kind can be used.
///
/// Needs `get`, `list`, `watch`, `create` and `update` on customresourcedefinitions. Writes
/// nothing to a cluster that is up to date.
pub(crate) async fn install(client: &Client, crd: &Crd, owner: &Owner) -> Result<Installed, InstallError> {
    let wanted = crd.stamped(owner);
    let steps = async {
        let written = timeout(wait::LIMIT, write(Api::all(client.clone()), &wanted)).await;
        let (installed, live) = written.unwrap_or(Err(Cause::Silence))?;
        log(installed, crd.name());
        wait::until_usable(client, &wanted, live).await?;
        Ok(installed)
    };
    steps.await.map_err(|cause| InstallError { name: crd.name().to_owned(), cause })
}

/// Returns the CRD as it then is in the cluster. A race with another writer begins it again.
async fn write(
    api: Api<CustomResourceDefinition>,
    wanted: &CustomResourceDefinition,
) -> Result<(Installed, CustomResourceDefinition), Cause> {
    let (name, params) = (wanted.name_any(), PostParams::default());
    for _ in 0..5 {
        let live = api.get_opt(&name).await;
        let (installed, verb, written) = match live.map_err(|error| Cause::request("get", &error))? {
            None => (Installed::Created, "create", api.create(&params, wanted).await),
            Some(live) if live.metadata.deletion_timestamp.is_some() => return Err(Cause::Deleted),
            Some(live) => match decide(wanted, &live) {
                Installed::Upgraded => {
                    let next = upgraded(wanted, live);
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
