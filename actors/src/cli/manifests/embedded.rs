//! The manifests of a program that embeds a manager, and so has no `manifests` command.

use serde_json::json;

use super::checks;
use crate::{
    cli::{
        print,
        roles::{self, Account},
    },
    manager::{ManagerBuilder, ManagerError},
};

impl ManagerBuilder {
    /// The YAML of all that the manager needs in a cluster, for Pods that run as this ServiceAccount: its CRDs, its roles
    /// and their bindings, and any webhook configurations with their Service.
    ///
    /// It follows the [flags](Self::flags), and needs no cluster. The ServiceAccount and the Deployment are yours to write.
    pub fn manifests(&self, namespace: &str, service_account: &str) -> Result<String, ManagerError> {
        let account = Account::parse(&format!("{namespace}:{service_account}")).map_err(|_| {
            ManagerError::usage(format!("{namespace:?} and {service_account:?} do not name a ServiceAccount"))
        })?;
        let set = self.select()?;
        checks::serves_its_conversions(&set)?;
        let mut objects: Vec<_> = set.crds().into_values().map(|crd| json!(crd.stamped(&set.inputs.owner))).collect();
        objects.extend(roles::objects(&set, Some(&account)));
        if let Some(webhooks) = &set.webhooks {
            if webhooks.options.url.is_none() && webhooks.options.namespace != namespace {
                let why = format!("a Service must be in its Pods' namespace, so add --webhook-namespace={namespace}");
                return Err(ManagerError::usage(why));
            }
            objects.extend(webhooks.service().into_iter().chain(webhooks.configurations()));
        }
        print::documents(objects)
    }
}
