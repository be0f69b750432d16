//! Which kind a view stands for.

use super::Setup;
use crate::{
    controller::Controller,
    core::{DynamicKind, Kind, Names, View, is_namespaced},
};

/// Kinds that have no Rust type.
impl<C: Controller> Setup<C> {
    /// Within `declare`, the views `DynamicObject` and `Metadata<DynamicObject>` are of this kind.
    ///
    /// The handles that it gets keep the kind, and RBAC rules follow as for any other. A cached
    /// `DynamicObject` may lack its `types`, which the API server leaves out of some lists.
    pub fn with_kind<T>(&mut self, kind: &DynamicKind, declare: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.bind(kind);
        let declared = declare(self);
        self.dynamic_kind = outer;
        declared
    }

    /// Names the kind of a dynamic [`Controller::Object`], and of any dynamic view outside
    /// [`with_kind`](Self::with_kind). This must come first.
    pub fn object_kind(&mut self, kind: &DynamicKind) {
        if self.bind(kind).is_some() {
            self.mistake("`object_kind` must come once, and outside `with_kind`");
        }
        self.object_kind = Some(kind.clone());
    }

    /// Gives the kind that dynamic views stood for until now.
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
