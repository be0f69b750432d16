//! The Secret in which replicas share the authority.

use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Api, Client, api::PostParams};

use super::authority::{Authorities, Authority};
use crate::{core::explain, webhook::WebhookOptions};

/// The certificate and the key of the current authority, and of its successor.
const FILES: [[&str; 2]; 2] = [["ca.crt", "ca.key"], ["next-ca.crt", "next-ca.key"]];

/// Takes any renewal step that is due, and returns the stored CAs. A replica that loses a race reads the winner's.
pub(super) async fn ensure(client: &Client, options: &WebhookOptions, now: i64) -> Result<Authorities, String> {
    let (api, name) = (Api::<Secret>::namespaced(client.clone(), &options.namespace), options.secret());
    let failed = |verb, why: &str| format!("cannot {verb} the Secret {}/{name}: {why}", options.namespace);
    for _ in 0..5 {
        let found = api.get_opt(&name).await.map_err(|error| failed("read", &explain(&error)))?;
        let (exists, mut secret) = (found.is_some(), found.unwrap_or_default());
        let before = secret.data.take().unwrap_or_default();
        let parse = |[certificate, key]: [&str; 2]| Authority::parse(&before.get(certificate)?.0, &before.get(key)?.0);
        let planned = Authorities::plan(FILES.into_iter().filter_map(parse), now, options.ca_lifetime)?;

        let mut data = before.clone();
        data.retain(|file, _| !FILES.as_flattened().contains(&file.as_str()));
        for (files, authority) in FILES.into_iter().zip([&planned.current].into_iter().chain(&planned.next)) {
            let contents = [&authority.certificate, &authority.key].map(|pem| ByteString(pem.clone().into_bytes()));
            data.extend(files.map(str::to_owned).into_iter().zip(contents));
        }
        if data == before {
            return Ok(planned);
        }
        (secret.metadata.name, secret.data) = (Some(name.clone()), Some(data));
        let params = PostParams::default();
        match if exists { api.replace(&name, &params, &secret).await } else { api.create(&params, &secret).await } {
            Ok(_) => return Ok(planned),
            Err(kube::Error::Api(status)) if status.code == 409 => {}
            Err(error) => return Err(failed("write", &explain(&error))),
        }
    }
    Err(failed("write", "another writer keeps changing it"))
}
