//! Carries one request to the server and its reply back, with whatever fault is due.

use std::sync::Arc;

use anyhow::bail;
use http::{Method, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited, StreamBody};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpStream;

use super::link::{self, Body};
use super::request::Request;
use super::rewind::Rewind;
use super::rules::{Fault, Rules};
use super::tls::{Tls, Upstream};

/// Several times what the API server takes.
const LARGEST_REQUEST: usize = 32 << 20;

pub(super) struct Relay {
    pub(super) server: String,
    pub(super) tls: Tls,
    pub(super) rules: Rules,
    pub(super) handshakes: Rules,
    pub(super) requests: Mutex<Vec<Request>>,
    pub(super) rewind: Mutex<Option<Rewind>>,
}

impl Relay {
    pub(super) async fn serve(self: Arc<Self>, stream: TcpStream) -> anyhow::Result<()> {
        stream.set_nodelay(true)?;
        let connection = Request::new(0, &Method::CONNECT, "");
        if let Some(rule) = self.handshakes.claim(&connection) {
            rule.record(&connection);
            self.handshakes.until_lifted(&rule).await;
        }
        let stream = self.tls.acceptor.accept(stream).await?;
        let upstream = self.tls.upstream(stream.get_ref().1.peer_certificates().and_then(<[_]>::first))?;
        let service = service_fn(|message| self.answer(&upstream, message));
        Ok(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
    }

    /// An error cuts the connection.
    async fn answer(&self, upstream: &Upstream, message: http::Request<Incoming>) -> anyhow::Result<Response<Body>> {
        let (head, body) = message.into_parts();
        let Ok(body) = Limited::new(body, LARGEST_REQUEST).collect().await.map(|body| body.to_bytes()) else {
            return reply(413, &status(413)?);
        };
        let sent: Value =
            if head.method == Method::POST { serde_json::from_slice(&body).unwrap_or_default() } else { Value::Null };
        let mut message = http::Request::from_parts(head, Full::new(body));
        let request = {
            let mut requests = self.requests.lock();
            let header = |name| Some(message.headers().get(name)?.to_str().ok()?.to_owned());
            let mut request = Request {
                accept: header("accept").unwrap_or_default(),
                accept_encoding: header("accept-encoding").unwrap_or_default(),
                traceparent: header("traceparent"),
                ..Request::new(requests.len(), message.method(), &message.uri().to_string())
            };
            if let Some(name) = sent["metadata"]["name"].as_str() {
                name.clone_into(&mut request.object);
            }
            requests.push(request.clone());
            request
        };
        let rewound = self.rewind.lock().as_ref().and_then(|rewind| rewind.uri(&request));
        *message.uri_mut() = format!("{}{}", self.server, rewound.as_ref().unwrap_or(&request.uri)).parse()?;
        let rule = self.rules.claim(&request);
        if let Some(rule) = rule.as_ref().filter(|rule| !rule.fault.strikes_the_reply()) {
            rule.record(&request);
            match rule.fault {
                Fault::Delay(delay) => tokio::time::sleep(delay).await,
                Fault::Hang => std::future::pending().await,
                Fault::Cut => bail!("the connection is cut"),
                Fault::Status(code) => return reply(code, &status(code)?),
                Fault::Page(code) => {
                    return Ok(Response::builder().status(code).body(whole("page not found\n".into()))?);
                }
                Fault::HoldHead | Fault::CutWhenIdle(_) | Fault::Trickle(_) => {}
                Fault::Expire => {
                    return reply(200, &json!({ "type": "ERROR", "object": status(410)? }));
                }
                Fault::Partition => {
                    self.rules.until_lifted(rule).await;
                    bail!("the request was lost");
                }
                _ => self.rules.until_lifted(rule).await,
            }
        }
        let answer = upstream.request(message).await?;
        self.requests.lock()[request.number].code = Some(answer.status().as_u16());
        if let Some(rewind) = self.rewind.lock().as_mut().filter(|_| answer.status().is_success()) {
            rewind.succeeded(&request);
        }
        if let Some(rule) = rule.as_ref().filter(|rule| rule.fault.strikes_the_reply()) {
            rule.record(&request);
            if rule.fault == Fault::LoseReply {
                bail!("the reply is lost");
            }
            self.rules.until_lifted(rule).await;
        }
        let reply = self.stream(answer, request);
        Ok(match rule.map(|rule| rule.fault) {
            Some(Fault::HoldHead) => link::hold_head(reply).await,
            Some(Fault::CutWhenIdle(limit)) => reply.map(|body| link::cut_when_idle(body, limit)),
            Some(Fault::Trickle(rate)) => reply.map(|body| link::trickle(body, rate)),
            _ => reply,
        })
    }

    fn stream(&self, reply: Response<Incoming>, request: Request) -> Response<Body> {
        let rules = self.rules.clone();
        reply.map(|body| {
            let frames = futures::stream::try_unfold((body, rules, request), async |(mut body, rules, request)| {
                let next = async {
                    let frame = body.frame().await;
                    rules.until_flowing(&request).await;
                    frame
                };
                let frame = tokio::select! {
                    biased;
                    () = rules.until_cut(&request) => bail!("the connection is cut"),
                    frame = next => frame.transpose()?,
                };
                Ok(frame.map(|frame| (frame, (body, rules, request))))
            });
            StreamBody::new(frames).boxed_unsync()
        })
    }
}

fn status(code: u16) -> anyhow::Result<Value> {
    let reason = match code {
        410 => "Expired".to_owned(),
        500 => "InternalError".to_owned(),
        _ => StatusCode::from_u16(code)?.canonical_reason().unwrap_or_default().replace(' ', ""),
    };
    Ok(json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
        "code": code, "reason": reason, "message": "injected by the fault proxy",
    }))
}

fn reply(code: u16, body: &Value) -> anyhow::Result<Response<Body>> {
    let mut reply = Response::builder().status(code).header("content-type", "application/json");
    if code == 429 {
        reply = reply.header("retry-after", "1");
    }
    Ok(reply.body(whole(format!("{body}\n")))?)
}

fn whole(text: String) -> Body {
    Full::from(text).map_err(|never| match never {}).boxed_unsync()
}
