//! The endpoints of the Service `kubernetes`, by which Pods reach the API server.

use std::{collections::BTreeSet, net::Ipv4Addr};

use serde_json::json;

use crate::controllers::shoot::object::{Kind, Manifest};

/// An EndpointSlice and an Endpoints, as an API server would write them. Prometheus and others still read Endpoints.
pub(crate) fn objects(ips: &BTreeSet<Ipv4Addr>, port: u16) -> [Manifest; 2] {
    let ports = json!([{ "name": "https", "protocol": "TCP", "port": port }]);
    let slice = json!({
        "metadata": { "labels": { "kubernetes.io/service-name": "kubernetes" } },
        "addressType": "IPv4",
        "endpoints": Vec::from_iter(ips.iter().map(|ip| json!({ "addresses": [ip], "conditions": { "ready": true } }))),
        "ports": ports,
    });
    let older = json!({
        "metadata": { "labels": { "endpointslice.kubernetes.io/skip-mirror": "true" } },
        "subsets": [{ "addresses": Vec::from_iter(ips.iter().map(|ip| json!({ "ip": ip }))), "ports": ports }],
    });
    [(Kind::EndpointSlice, slice), (Kind::Endpoints, older)]
        .map(|(kind, fields)| kind.named("default", "kubernetes").with(fields).stamped())
}
