//! Declaring webhooks.

use std::{mem, sync::Arc};

use kube::{CustomResourceExt, Resource};
use serde::Serialize;

use super::Setup;
use crate::{
    controller::{Controller, Error},
    core::View,
    informer::{Cache, SharedReader},
    webhook::{Action, Admission, Conversion, Verdict, Webhook, WebhookOptions},
};

/// What becomes part of a controller's webhooks once all of `setup` has run.
#[derive(Default)]
pub(super) struct Pending {
    conversions: Vec<Conversion>,
    caches: Vec<Arc<Cache>>,
}

/// Webhooks, which need [`Controller::WEBHOOKS`]. The guide is `docs/webhooks.md` in the repository.
///
/// Every replica serves them. Each call runs on a thread of its own, so the functions are `Send + Sync`, and a panic or a
/// hang fails that call alone. They must have no side effects: the write may still fail, or be a dry run.
impl<C: Controller> Setup<C> {
    /// Lets `default` change each object of kind `K` that is created or updated. Fields that `K` lacks are kept.
    ///
    /// Within a list, those unknown fields stay with their item if the item can be matched after defaulting. An item is
    /// matched if it keeps its `name` or only gains fields. Otherwise an item without a name is matched by position,
    /// unless the list shrinks. An unmatched item keeps only the fields of `K`.
    pub fn defaults<K: View + Serialize>(&mut self, default: impl Fn(&mut K) + Send + Sync + 'static) -> &mut Webhook {
        let kind = self.kind::<K>();
        self.add_webhook(Webhook::defaulting(C::NAME, kind, default))
    }

    /// Asks `validate` whether an object of kind `K` may be created or updated, after all defaulting.
    ///
    /// An object that does not decode as `K` is denied, except that one which is being deleted may lose its finalizers.
    /// An error refuses the write too, unless [failures are ignored](Webhook::ignore_failures).
    pub fn validates<K: View>(
        &mut self,
        validate: impl AsyncFn(Admission<K>) -> Result<Verdict, Error> + Send + Sync + 'static,
    ) -> &mut Webhook {
        self.add_validator(Action::Validate, validate)
    }

    /// Like [`validates`](Self::validates), for deletions. Deletions by the garbage collector and the namespace
    /// controller are validated too, so they stall while no replica answers. An object that does not decode as `K`
    /// fails the call.
    pub fn validates_deletes<K: View>(
        &mut self,
        validate: impl AsyncFn(Admission<K>) -> Result<Verdict, Error> + Send + Sync + 'static,
    ) -> &mut Webhook {
        self.add_validator(Action::ValidateDelete, validate)
    }

    /// Adds the version `Spoke` to a CRD that the controller [installs](Self::installs), and converts between it and the
    /// version `Hub`. Call it once for each version but the hub.
    ///
    /// Both functions must pass the metadata on, and may change only its labels and annotations. They should also
    /// accept an empty required field, because server-side apply converts partial objects.
    pub fn converts<Spoke, Hub>(
        &mut self,
        to_hub: impl Fn(Spoke) -> Result<Hub, Error> + Send + Sync + 'static,
        from_hub: impl Fn(Hub) -> Result<Spoke, Error> + Send + Sync + 'static,
    ) where
        Spoke: View + Resource<DynamicType = ()> + CustomResourceExt + Serialize,
        Hub: View + Resource<DynamicType = ()> + CustomResourceExt + Serialize,
    {
        let new = Conversion::new(
            move |spoke| to_hub(spoke).map_err(|error| error.to_string()),
            move |hub| from_hub(hub).map_err(|error| error.to_string()),
        );
        let (spoke, hub) = (&new.spoke, &new.hub);
        let clashes =
            |old: &Conversion| old.hub.api_version != hub.api_version || old.spoke.api_version == spoke.api_version;
        if spoke.resource != hub.resource || spoke.api_version == hub.api_version {
            self.mistake(format!("`converts` takes two versions of one kind, not {} and {}", spoke.name, hub.name));
        } else if self.webhooks.conversions.iter().any(|old| old.hub.resource == hub.resource && clashes(old)) {
            self.mistake(format!("each version of {} must be converted once, and all to the same hub", hub.name));
        }
        self.webhooks.conversions.push(new);
    }

    /// Caches `K` as [`reads`](Self::reads) does, for a defaulter or validator to read. Webhook calls wait until the
    /// cache is synced.
    pub fn webhook_reads<K: View>(&mut self) -> SharedReader<K> {
        let cache = self.source::<K>().cache.clone();
        self.webhooks.caches.push(cache.clone());
        SharedReader::new(cache)
    }

    fn add_validator<K: View>(
        &mut self,
        action: Action,
        validate: impl AsyncFn(Admission<K>) -> Result<Verdict, Error> + Send + Sync + 'static,
    ) -> &mut Webhook {
        let kind = self.kind::<K>();
        let validate = async move |admission| validate(admission).await.map_err(|error| error.to_string());
        self.add_webhook(Webhook::validating(action, C::NAME, kind, validate))
    }

    fn add_webhook(&mut self, hook: Webhook) -> &mut Webhook {
        if self.declared.webhooks.iter().any(|other| other.name() == hook.name()) {
            self.mistake(format!("it declares the webhook {} twice", hook.name()));
        }
        self.declared.webhooks.push_mut(hook)
    }

    pub(super) fn finish_webhooks(&mut self) {
        if !C::WEBHOOKS {
            if !self.declared.webhooks.is_empty() || !self.webhooks.conversions.is_empty() {
                self.mistake("it declares webhooks, so its `impl Controller` needs `const WEBHOOKS: bool = true;`");
            }
            return;
        }
        let Pending { mut conversions, caches } = mem::take(&mut self.webhooks);
        self.declared.webhooks.iter_mut().for_each(|hook| hook.caches.clone_from(&caches));
        self.declared.webhooks.iter().find_map(Webhook::mistake).into_iter().for_each(|mistake| self.mistake(mistake));

        // A flag that is wrong is reported by the manager.
        let inputs = &self.inputs;
        let options = WebhookOptions::new(&inputs.owner.program, &inputs.config, &[]).and_then(Result::ok);
        while let Some(hub) = conversions.first().map(|first| first.hub.clone()) {
            let ways: Vec<_> = conversions.extract_if(.., |way| way.hub.resource == hub.resource).collect();
            self.convert_in_crd(&hub.resource, &ways, options.clone());
            self.add_webhook(Webhook::converting(C::NAME, hub, ways));
        }
    }

    fn convert_in_crd(&mut self, name: &str, ways: &[Conversion], options: Option<WebhookOptions>) {
        let mut crds = self.declared.crds.iter_mut().map(|definition| (definition.build(), definition));
        let Some((crd, definition)) = crds.find(|(crd, _)| crd.name() == name) else {
            return self.mistake(format!("it converts {name}, so it must also declare that CRD with `installs`"));
        };
        let additions: Vec<_> = ways.iter().map(|way| way.add_versions).collect();
        definition.amend(move |crd| {
            let crd = additions.iter().fold(crd, |crd, add| add(crd));
            options.iter().fold(crd, |crd, options| options.with_conversion(crd))
        });
        let known = || ways.iter().flat_map(|way| [&way.hub.api_version, &way.spoke.api_version]);
        if let Some(version) = crd.api_versions().find(|version| known().all(|known| known != version)) {
            self.mistake(format!("the CRD {name} has the version {version}, which no `converts` names"));
        }
    }
}
