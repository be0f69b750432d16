//! Answering a ConversionReview. Every version of a kind converts to and from one of them, the hub.

use std::sync::{Arc, LazyLock};

use http::StatusCode;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::JSONSchemaProps;
use kube::{CustomResourceExt, Resource, core::ObjectMeta};
use serde::{Deserialize, Serialize};
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use super::{
    hook::{Action, Handler, Reply, Webhook, decode, request_in},
    partial,
};
use crate::{
    core::{Kind, View},
    crd::Crd,
    telemetry::CallOutcome,
};

type Step = Arc<dyn Fn(Value) -> Result<Value, String> + Send + Sync>;

/// The conversions between one version and the hub.
#[derive(Clone)]
pub(crate) struct Conversion {
    pub(crate) spoke: Kind,
    pub(crate) hub: Kind,
    /// Adds both versions to the kind's CRD.
    pub(crate) add_versions: fn(Crd) -> Crd,
    to_hub: Step,
    from_hub: Step,
}

#[derive(Deserialize)]
struct Request<'a> {
    uid: String,
    #[serde(rename = "desiredAPIVersion")]
    desired: String,
    /// A list may be long, so only one of them is decoded at a time.
    #[serde(borrow)]
    objects: Vec<&'a RawValue>,
}

impl Conversion {
    pub(crate) fn new<Spoke, Hub>(
        to_hub: impl Fn(Spoke) -> Result<Hub, String> + Send + Sync + 'static,
        from_hub: impl Fn(Hub) -> Result<Spoke, String> + Send + Sync + 'static,
    ) -> Self
    where
        Spoke: View + Resource<DynamicType = ()> + CustomResourceExt + Serialize,
        Hub: View + Resource<DynamicType = ()> + CustomResourceExt + Serialize,
    {
        Self {
            spoke: Kind::of::<Spoke>(),
            hub: Kind::of::<Hub>(),
            add_versions: |crd| crd.with_version::<Hub>().with_version::<Spoke>(),
            to_hub: step(to_hub),
            from_hub: step(from_hub),
        }
    }
}

impl Webhook {
    /// `ways` are all of one kind, and have the same `hub`.
    pub(crate) fn converting(controller: &'static str, hub: Kind, ways: Vec<Conversion>) -> Self {
        let ways: Arc<[Conversion]> = ways.into();
        let handler: Handler = Arc::new(move |body| {
            let ways = ways.clone();
            Box::pin(async move { review(&ways, request_in(&body)?) })
        });
        Self::new(Action::Convert, controller, hub, handler)
    }
}

fn review(ways: &[Conversion], Request { uid, desired, objects }: Request<'_>) -> Reply {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Response {
        uid: String,
        result: Value,
        converted_objects: Vec<Box<RawValue>>,
    }
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Review {
        api_version: &'static str,
        kind: &'static str,
        response: Response,
    }

    let converted = objects.into_iter().map(|object| convert(ways, object, &desired)).collect();
    let (result, converted_objects, outcome) = match converted {
        Ok(objects) => (json!({ "status": "Success" }), objects, CallOutcome::Allowed),
        Err(why) => (json!({ "status": "Failure", "message": why }), Vec::new(), CallOutcome::Failed(why)),
    };
    let response = Response { uid, result, converted_objects };
    let review = Review { api_version: "apiextensions.k8s.io/v1", kind: "ConversionReview", response };
    let body = serde_json::to_vec(&review).map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok((body, outcome))
}

fn convert(ways: &[Conversion], object: &RawValue, desired: &str) -> Result<Box<RawValue>, String> {
    let object: Value = serde_json::from_str(object.get()).map_err(|error| error.to_string())?;
    let place: Vec<_> = ["namespace", "name"].iter().filter_map(|part| object["metadata"][part].as_str()).collect();
    let (place, version) = (place.join("/"), object["apiVersion"].as_str().unwrap_or_default().to_owned());
    let way = |version: &str| match ways.iter().find(|way| way.spoke.api_version == version) {
        None if ways.iter().all(|way| way.hub.api_version != version) => Err(format!("{version:?} is not known")),
        way => Ok(way),
    };
    let steps = || {
        let steps = [way(&version)?.map(|way| &way.to_hub), way(desired)?.map(|way| &way.from_hub)];
        let mut needed = steps.into_iter().flatten().filter(|_| version != desired);
        to_raw_value(&needed.try_fold(object, |object, step| step(object))?).map_err(|error| error.to_string())
    };
    steps().map_err(|why| format!("cannot convert {place} from {version} to {desired}: {why}"))
}

fn step<From, To>(convert: impl Fn(From) -> Result<To, String> + Send + Sync + 'static) -> Step
where
    From: View + CustomResourceExt,
    To: View + Resource<DynamicType = ()> + CustomResourceExt + Serialize,
{
    let [from_schema, to_schema] = [schema::<From>, schema::<To>].map(LazyLock::<_, fn() -> _>::new);
    let typed = move |object: &Value, schema: &JSONSchemaProps| {
        let from: From = decode(object).or_else(|_| {
            let mut whole = object.clone();
            partial::complete(&mut whole, schema);
            whole.as_object_mut().map(|fields| fields.entry("metadata").or_insert_with(|| json!({})));
            decode(&whole).map_err(|(field, why)| format!("{field}: {why}"))
        })?;
        let identity = |meta: &ObjectMeta| (meta.name.clone(), meta.uid.clone(), meta.resource_version.clone());
        let (was, to) = (identity(from.meta()), convert(from)?);
        if identity(to.meta()) != was {
            return Err("the function must pass the metadata on, or labels and annotations would be lost".to_owned());
        }
        serde_json::to_value(to).map_err(|error| format!("cannot encode: {error}"))
    };
    Arc::new(move |mut object| {
        // Server-side apply may send an object with no spec. An empty spec may fail to convert, and the reply must not
        // add one.
        let lacks_spec = object.get("spec").is_none() && from_schema.required.iter().flatten().any(|it| it == "spec");
        match typed(&object, &from_schema) {
            Ok(converted) => {
                object = converted;
                partial::drop_unset(&mut object, &to_schema);
                object.as_object_mut().filter(|_| lacks_spec).map(|fields| fields.remove("spec"));
            }
            Err(_) if lacks_spec => object["apiVersion"] = To::api_version(&()).into(),
            Err(why) => return Err(why),
        }
        Ok(object)
    })
}

fn schema<K: CustomResourceExt>() -> JSONSchemaProps {
    K::crd().spec.versions.pop().and_then(|version| version.schema?.open_api_v3_schema).unwrap_or_default()
}
