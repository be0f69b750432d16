//! The status listener: one snapshot, and the page that draws it.

mod files;

use std::net::IpAddr;

use http::{HeaderValue, StatusCode, header, request::Parts, uri::Authority};

use super::listener::{Answer, answer, not_found, text};
use crate::{
    controller::Inputs,
    telemetry::{ProgramInfo, Telemetry},
};

const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub(super) struct Status {
    program: ProgramInfo,
    telemetry: Telemetry,
    on_loopback: bool,
}

impl Status {
    pub(super) fn new(Inputs { owner, options, telemetry, .. }: &Inputs, on_loopback: bool) -> Self {
        let program = ProgramInfo {
            name: owner.program.clone(),
            version: owner.version.clone(),
            elects: options.election.is_some(),
            trace_url: options.trace_url.clone(),
        };
        Self { program, telemetry: telemetry.clone(), on_loopback }
    }

    pub(crate) fn respond(&self, request: &Parts) -> Answer {
        // Guards against DNS rebinding: a web page can point its own host name at 127.0.0.1 and read from here.
        if self.on_loopback && !is_addressed_to_loopback(request) {
            return text(StatusCode::FORBIDDEN, "403 the Host header must be localhost or a loopback address\n");
        }
        let mut response = match request.uri.path() {
            "/status.json" => self.snapshot(request.uri.query().unwrap_or_default()),
            path => files::find(path)
                .map_or_else(not_found, |(media_type, contents)| answer(StatusCode::OK, media_type, contents)),
        };
        response.headers_mut().insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
        response.headers_mut().insert(header::REFERRER_POLICY, HeaderValue::from_static("no-referrer"));
        response
    }

    fn snapshot(&self, query: &str) -> Answer {
        let search = form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == "search").unwrap_or_default().1;
        match serde_json::to_vec(&self.telemetry.snapshot(&self.program, &search)) {
            Ok(json) => answer(StatusCode::OK, "application/json", json),
            Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
        }
    }
}

/// Any port will do, since a port-forward changes it.
fn is_addressed_to_loopback(request: &Parts) -> bool {
    let Some(host) = request.headers.get(header::HOST) else {
        return true;
    };
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}
