//! Where the traced contender sends its spans.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

/// Counts the spans of reconciles by their name, which takes less from the contender's cores than decoding would.
pub(crate) struct Collector {
    pub(crate) url: String,
    reconciles: Arc<AtomicUsize>,
}

impl Collector {
    pub(crate) async fn start() -> anyhow::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let collector = Self { url: format!("http://{}", listener.local_addr()?), reconciles: Arc::default() };
        let reconciles = collector.reconciles.clone();
        let count = service_fn(move |request: http::Request<Incoming>| {
            let reconciles = reconciles.clone();
            async move {
                let batch = request.into_body().collect().await?.to_bytes();
                reconciles.fetch_add(memchr::memmem::find_iter(&batch, "publisher reconcile").count(), Relaxed);
                Ok::<_, hyper::Error>(http::Response::new(String::new()))
            }
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), count.clone()));
            }
        });
        Ok(collector)
    }

    /// How many have come since the last call.
    pub(crate) fn take_reconciles(&self) -> usize {
        self.reconciles.swap(0, Relaxed)
    }
}
