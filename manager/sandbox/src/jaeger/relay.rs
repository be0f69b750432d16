//! Receives OTLP over HTTP/protobuf and forwards it as Thrift, because the pinned Jaeger is too old to accept OTLP.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::mpsc;
use std::time::Duration;
use std::{io, thread};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;
use tokio::net::TcpListener;
use tokio::runtime::Builder;
use tokio::sync::oneshot;

use super::translate;
use crate::https::Https;

const LARGEST_EXPORT: usize = 16 << 20;
const PROTOBUF: HeaderValue = HeaderValue::from_static("application/x-protobuf");

/// Serves on a thread of its own until it is dropped.
pub(super) struct Relay {
    address: SocketAddr,
    _alive: oneshot::Sender<()>,
}

impl Relay {
    pub(super) fn start(client: Https, intake: String) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let (alive, dropped) = oneshot::channel();
        let (ready, started) = mpsc::channel();
        let run = move || {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let _context = runtime.enter();
            let listener = TcpListener::from_std(listener)?;
            runtime.spawn(serve(listener, Intake { client, url: intake }));
            _ = ready.send(());
            _ = runtime.block_on(dropped);
            io::Result::Ok(())
        };
        let thread = thread::Builder::new().name("otlp-relay".into()).spawn(run)?;
        if started.recv().is_err() {
            thread.join().map_err(|_| io::Error::other("it panicked"))??;
        }
        Ok(Self { address, _alive: alive })
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

async fn serve(listener: TcpListener, intake: Intake) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let intake = intake.clone();
        let service = service_fn(move |request| intake.clone().answer(request));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

/// Jaeger's Thrift endpoint. Unlike its Zipkin endpoint, it keeps links.
#[derive(Clone)]
struct Intake {
    client: Https,
    url: String,
}

impl Intake {
    async fn answer(self, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
        let mut response = Response::default();
        match self.forward(request).await {
            // An empty body is the OTLP response that accepts every span.
            Ok(()) => _ = response.headers_mut().insert(CONTENT_TYPE, PROTOBUF),
            Err((status, reason)) => {
                *response.status_mut() = status;
                *response.body_mut() = Full::from(reason);
            }
        }
        Ok(response)
    }

    async fn forward(&self, request: Request<Incoming>) -> Result<(), (StatusCode, String)> {
        if request.method() != Method::POST || request.uri().path() != "/v1/traces" {
            return Err((StatusCode::NOT_FOUND, "POST spans to /v1/traces".into()));
        }
        let headers = request.headers();
        if headers.get(CONTENT_TYPE) != Some(&PROTOBUF) || headers.contains_key(CONTENT_ENCODING) {
            let reason = "send uncompressed application/x-protobuf";
            return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, reason.into()));
        }
        let body = Limited::new(request.into_body(), LARGEST_EXPORT);
        let body = body.collect().await.map_err(|error| {
            if error.is::<LengthLimitError>() {
                let reason = format!("send at most {LARGEST_EXPORT} bytes at once");
                (StatusCode::PAYLOAD_TOO_LARGE, reason)
            } else {
                (StatusCode::BAD_REQUEST, error.to_string())
            }
        })?;
        let export = ExportTraceServiceRequest::decode(body.to_bytes())
            .map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;

        for spans in &export.resource_spans {
            let request = Request::post(&self.url).header(CONTENT_TYPE, "application/x-thrift");
            let sent = self.client.json(request, translate::batch(spans).into_bytes()).await;
            sent.map_err(|error| (StatusCode::BAD_GATEWAY, error.to_string()))?;
        }
        Ok(())
    }
}
