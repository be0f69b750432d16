//! A CRD from its names, for a kind that has no Rust type with a schema.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition, CustomResourceDefinitionNames,
    CustomResourceDefinitionSpec, CustomResourceDefinitionVersion, CustomResourceSubresourceStatus,
    CustomResourceSubresources, CustomResourceValidation, JSONSchemaProps,
};

use super::Crd;

/// Builds a [`Crd`]. See [`Crd::builder`].
#[derive(Debug, Clone)]
#[must_use]
pub struct CrdBuilder {
    spec: CustomResourceDefinitionSpec,
    version: CustomResourceDefinitionVersion,
}

impl CrdBuilder {
    pub(super) fn new(group: &str, version: &str, kind: &str, plural: &str) -> Self {
        let any_object = JSONSchemaProps {
            type_: Some("object".to_owned()),
            x_kubernetes_preserve_unknown_fields: Some(true),
            ..Default::default()
        };
        Self {
            spec: CustomResourceDefinitionSpec {
                group: group.to_owned(),
                names: CustomResourceDefinitionNames {
                    kind: kind.to_owned(),
                    plural: plural.to_owned(),
                    ..Default::default()
                },
                scope: "Namespaced".to_owned(),
                ..Default::default()
            },
            version: CustomResourceDefinitionVersion {
                name: version.to_owned(),
                served: true,
                storage: true,
                schema: Some(CustomResourceValidation { open_api_v3_schema: Some(any_object) }),
                ..Default::default()
            },
        }
    }

    /// Adds a short name for kubectl.
    pub fn short_name(mut self, name: &str) -> Self {
        self.spec.names.short_names.get_or_insert_default().push(name.to_owned());
        self
    }

    /// Puts the objects in no namespace.
    pub fn cluster_scoped(mut self) -> Self {
        self.spec.scope = "Cluster".to_owned();
        self
    }

    /// Adds the status subresource.
    pub fn status(mut self) -> Self {
        self.version.subresources = Some(CustomResourceSubresources {
            status: Some(CustomResourceSubresourceStatus(serde_json::json!({}))),
            scale: None,
        });
        self
    }

    /// Adds a column to `kubectl get`, before the age. `type_` is `string`, `integer`, `number`,
    /// `boolean` or `date`.
    pub fn column(mut self, name: &str, type_: &str, json_path: &str) -> Self {
        let columns = self.version.additional_printer_columns.get_or_insert_default();
        columns.push(CustomResourceColumnDefinition {
            name: name.to_owned(),
            type_: type_.to_owned(),
            json_path: json_path.to_owned(),
            ..Default::default()
        });
        self
    }

    /// Finishes the CRD. The API server validates it when it is installed.
    pub fn build(mut self) -> Crd {
        self.spec.versions.push(self.version);
        Crd::with_age_last(CustomResourceDefinition { spec: self.spec, ..Default::default() })
    }
}
