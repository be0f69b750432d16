//! What makes a struct a Kubernetes kind.
//!
//! `kube::CustomResource` would do this too, but its types refuse to decode an object that has no `spec`.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionVersion,
};
use kube::Resource;
use schemars::JsonSchema;
use serde_json::{Value, json};

/// Implements kube's traits for a struct with `metadata`. It serializes with `apiVersion` and `kind`, and `fields`.
macro_rules! kind {
    ($kind:ident {
        group: $group:literal,
        version: $version:literal,
        $(also_served: $older:literal,)?
        plural: $plural:literal,
        short_names: $short_names:expr,
        scope: $scope:ident,
        fields: [$($field:ident),*],
        $(optional: $status:ident,)?
        columns: $columns:expr,
    }) => {
        impl k8s_openapi::Resource for $kind {
            const API_VERSION: &str = concat!($group, "/", $version);
            const GROUP: &str = $group;
            const KIND: &str = stringify!($kind);
            const VERSION: &str = $version;
            const URL_PATH_SEGMENT: &str = $plural;
            type Scope = k8s_openapi::$scope;
        }

        impl k8s_openapi::Metadata for $kind {
            type Ty = kube::api::ObjectMeta;

            fn metadata(&self) -> &Self::Ty {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut Self::Ty {
                &mut self.metadata
            }
        }

        impl serde::Serialize for $kind {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                use serde::ser::SerializeMap;
                let mut map = serializer.serialize_map(None)?;
                map.serialize_entry("apiVersion", <Self as k8s_openapi::Resource>::API_VERSION)?;
                map.serialize_entry("kind", stringify!($kind))?;
                map.serialize_entry("metadata", &self.metadata)?;
                $(map.serialize_entry(stringify!($field), &self.$field)?;)*
                $(if let Some(status) = &self.$status {
                    map.serialize_entry(stringify!($status), status)?;
                })?
                map.end()
            }
        }

        impl kube::CustomResourceExt for $kind {
            fn crd() -> $crate::api::kind::Definition {
                let namespaced = stringify!($scope) == "NamespaceResourceScope";
                $crate::api::kind::definition::<Self>(namespaced, $columns, &[$($older)?])
            }

            fn crd_name() -> &'static str {
                concat!($plural, ".", $group)
            }

            fn api_resource() -> kube::api::ApiResource {
                kube::api::ApiResource::erase::<Self>(&())
            }

            fn shortnames() -> &'static [&'static str] {
                &$short_names
            }
        }
    };
}
pub(super) use kind;

/// Makes `$view` a view of the Kubernetes type `$of`, with its metadata at `$metadata`.
macro_rules! view_of {
    ($view:ty, $of:ty, $($metadata:tt).+) => {
        impl k8s_openapi::Resource for $view {
            const API_VERSION: &str = <$of as k8s_openapi::Resource>::API_VERSION;
            const GROUP: &str = <$of as k8s_openapi::Resource>::GROUP;
            const KIND: &str = <$of as k8s_openapi::Resource>::KIND;
            const VERSION: &str = <$of as k8s_openapi::Resource>::VERSION;
            const URL_PATH_SEGMENT: &str = <$of as k8s_openapi::Resource>::URL_PATH_SEGMENT;
            type Scope = <$of as k8s_openapi::Resource>::Scope;
        }

        impl k8s_openapi::Metadata for $view {
            type Ty = kube::api::ObjectMeta;

            fn metadata(&self) -> &Self::Ty {
                &self.$($metadata).+
            }

            fn metadata_mut(&mut self) -> &mut Self::Ty {
                &mut self.$($metadata).+
            }
        }
    };
}
pub(crate) use view_of;

/// Declares an enum that is one of a few words in JSON. The first is the default.
///
/// Its variants have no doc comments, which would turn the schema's `enum` into a `oneOf` that a CRD cannot have.
macro_rules! words {
    ($(#[$attribute:meta])* $name:ident { $first:ident, $($other:ident),* }) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[allow(missing_docs)]
        $(#[$attribute])*
        pub enum $name {
            #[default]
            $first,
            $($other),*
        }
    };
}
pub(super) use words;

pub(super) type Definition = CustomResourceDefinition;

/// A column of `kubectl get`: its name, type and JSONPath.
pub(super) enum Column {
    Always(&'static str, &'static str, &'static str),
    Wide(&'static str, &'static str, &'static str),
}

pub(super) const READY: &str = r#".status.conditions[?(@.type=="Ready")].status"#;
pub(super) const READY_REASON: &str = r#".status.conditions[?(@.type=="Ready")].reason"#;
pub(super) const READY_MESSAGE: &str = r#".status.conditions[?(@.type=="Ready")].message"#;
const AGE: Column = Column::Always("Age", "date", ".metadata.creationTimestamp");

impl Column {
    fn to_json(&self) -> Value {
        match self {
            Self::Always(name, kind, path) => json!({"name": name, "type": kind, "jsonPath": path}),
            Self::Wide(name, kind, path) => {
                json!({"name": name, "type": kind, "jsonPath": path, "priority": 1})
            }
        }
    }
}

/// Builds the CRD of `K`. The `older` versions have the same schema, so they need no conversion.
pub(super) fn definition<K>(namespaced: bool, columns: &[Column], older: &[&str]) -> Definition
where
    K: Resource<DynamicType = ()> + kube::CustomResourceExt + JsonSchema,
{
    let schema = super::schema::structural::<K>();
    let has_status = schema["properties"].get("status").is_some();
    let columns: Vec<_> = columns.iter().chain([&AGE]).map(Column::to_json).collect();
    let kind = K::kind(&());
    let mut definition = json!({
        "metadata": {"name": K::crd_name()},
        "spec": {
            "group": K::group(&()),
            "scope": if namespaced { "Namespaced" } else { "Cluster" },
            "names": {
                "kind": kind,
                "listKind": format!("{kind}List"),
                "plural": K::plural(&()),
                "singular": kind.to_lowercase(),
                "shortNames": K::shortnames(),
                // As in OpenYurt, `kubectl get all` shows the kinds that have a state.
                "categories": (has_status && K::group(&()) == super::GROUP).then_some(["all"]),
            },
            "versions": [{
                "name": K::version(&()),
                "served": true,
                "storage": true,
                "subresources": has_status.then(|| json!({"status": {}})),
                "additionalPrinterColumns": columns,
            }],
        },
    });
    // Assigned here because `json!` would clone the schema.
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = schema;
    let mut definition: Definition =
        serde_json::from_value(definition).expect("the definition depends on no input, and is tested");
    for &name in older {
        let stored = definition.spec.versions[0].clone();
        definition.spec.versions.push(CustomResourceDefinitionVersion { name: name.into(), storage: false, ..stored });
    }
    definition
}
