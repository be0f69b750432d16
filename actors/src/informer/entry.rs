//! A cached object with its type erased, so that caches and mailboxes are compiled once.

use std::{any::Any, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::ObjectMeta;

use crate::core::{Cached, Uid, Unreadable, View, strip_managed_fields, view};

/// A view or an [`Unreadable`].
trait Object: Any + Send + Sync {
    fn metadata(&self) -> &ObjectMeta;
    fn metadata_mut(&mut self) -> &mut ObjectMeta;
    fn equals(&self, other: &dyn Any) -> bool;
}

impl<K: View> Object for K {
    fn metadata(&self) -> &ObjectMeta {
        self.meta()
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        self.meta_mut()
    }

    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

impl Object for Unreadable {
    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }

    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

#[derive(Clone)]
pub(crate) struct Entry(Arc<dyn Object>);

impl Entry {
    pub(crate) fn decode<K: View>(json: &str) -> serde_json::Result<Self> {
        Ok(match view::decode(json, strip_managed_fields::from_json::<K>)? {
            Ok(mut object) => {
                // A view that decodes from the raw text still has managed fields.
                object.meta_mut().managed_fields = None;
                Self(Arc::new(object))
            }
            Err(unreadable) => Self(Arc::new(unreadable)),
        })
    }

    pub(crate) fn meta(&self) -> &ObjectMeta {
        self.0.metadata()
    }

    pub(crate) fn uid(&self) -> Uid {
        Uid::of(self.meta())
    }

    pub(crate) fn controller(&self) -> Option<&OwnerReference> {
        self.meta().owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
    }

    pub(crate) fn unreadable(&self) -> Option<&Unreadable> {
        (&*self.0 as &dyn Any).downcast_ref()
    }

    /// `K` must be the view that the entry was decoded as.
    pub(crate) fn typed<K: View>(self) -> Cached<K> {
        let object: Arc<dyn Any + Send + Sync> = self.0;
        object.downcast().map_err(|other| other.downcast().expect("a cache holds its view or Unreadable"))
    }

    /// Whether this entry, fresh from `decode`, differs from `old` in its resource version at most.
    pub(super) fn repeats(&mut self, old: &Self) -> bool {
        let Some(new) = Arc::get_mut(&mut self.0) else {
            return false;
        };
        let old_version = old.meta().resource_version.clone();
        let version = std::mem::replace(&mut new.metadata_mut().resource_version, old_version);
        let equal = new.equals(&*old.0);
        new.metadata_mut().resource_version = version;
        equal
    }
}
