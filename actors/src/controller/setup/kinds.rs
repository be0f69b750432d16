//! Which kind a view stands for.

use super::Setup;
use crate::{
    controller::Controller,
    core::{DynamicKind, Kind, Names, View, is_namespaced},
};

/// Kinds that have no Rust type.
impl<C: Controller> Setup<C> {
    /// Calls `declare`, within which the views `DynamicObject` and `Metadata<DynamicObject>` stand for `kind`.
    ///
    /// Handles created within `declare` keep that kind, and RBAC rules are derived as for any other kind. A cached
    /// `DynamicObject` may lack its `types`, which the API server leaves out of some lists.
    pub fn with_kind<T>(&mut self, kind: &DynamicKind, declare: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.bind(kind);
        let declared = declare(self);
        self.dynamic_kind = outer;
        declared
    }

    /// Names the kind of a dynamic [`Controller::Object`], and of any dynamic view outside
    /// [`with_kind`](Self::with_kind). Call it first in `setup`.
    pub fn object_kind(&mut self, kind: &DynamicKind) {
        if self.bind(kind).is_some() {
            self.mistake("`object_kind` must come once, and outside `with_kind`");
        }
        self.object_kind = Some(kind.clone());
    }

    /// Makes dynamic views stand for `kind`, and returns the kind that they stood for before.
    fn bind(&mut self, kind: &DynamicKind) -> Option<DynamicKind> {
        if let Err(mistake) = kind.check() {
            self.mistake(mistake);
        }
        self.dynamic_kind.replace(kind.clone())
    }

    pub(super) fn kind<K: View>(&mut self) -> Kind {
        self.resolve::<K>(self.dynamic_kind.clone())
    }

    pub(super) fn own_kind(&mut self) -> Kind {
        self.resolve::<C::Object>(self.object_kind.clone())
    }

    fn resolve<K: View>(&mut self, dynamic: Option<DynamicKind>) -> Kind {
        if K::DynamicType::IS_DYNAMIC && dynamic.is_none() {
            self.mistake("a dynamic view has no kind: use it within `with_kind`, or after `object_kind`");
        }
        let dynamic = dynamic.unwrap_or_else(|| DynamicKind::namespaced("", "", "", ""));
        let namespaced = if K::DynamicType::IS_DYNAMIC { dynamic.is_namespaced() } else { is_namespaced::<K>() };
        Kind::named::<K>(Names::of(&dynamic), namespaced)
    }
}
