//! Takes the root keys from one stage of a rotation to the next.

use std::time::{Duration, Instant};

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Resource,
    api::{Patch, PatchParams},
    core::Request,
};
use serde_json::json;
use troupe_actors::{Key, Selector};

use super::{Halt, Reconciliation, Site, refused, resources::in_shoot};
use crate::{
    api::{TurnState, extended::RotationPhase},
    controllers::shoot::{
        WRITE_FAILED,
        apply::{Cluster, ClusterError},
        credentials::{ROOTS, roots_secret},
        manifests::Record,
        object::{Id, Inventory, Kind, digest},
        pki::Roots,
        plan::{
            Action, Problem, Stage,
            rotation::{self, AUTHORITY, Next},
        },
        report::{Insight, Outcome},
    },
};

const WRITES_AT_ONCE: usize = 8;
/// How long one reconcile re-encrypts Secrets. The next reconcile continues where it stopped.
const LONGEST_REWRITE: Duration = Duration::from_secs(30);

impl Reconciliation<'_> {
    /// Advances a rotation by one stage. Call it only when the control plane is fully reconciled.
    pub(super) async fn rotate(
        &mut self,
        site: &Site<'_>,
        seen: &mut Inventory,
        server: &Cluster<'_>,
    ) -> Result<(), Halt> {
        let Some(roots) = seen.get(&self.home.id(Kind::Secret, ROOTS)).and_then(|secret| Roots::read(secret).ok())
        else {
            return Ok(());
        };
        let (phase, next) = rotation::next(roots.rotation(), self.report.extended.rotation_phase());
        let (action, rewrites) = match (roots.without_restored_keys(), next) {
            (Some(rest), _) => (Action::Put(roots_secret(&self.home, &rest)), true),
            (None, Next::Advance) => (Action::Rotate, false),
            (None, Next::RewriteAndAdvance) => (Action::Rotate, true),
            (None, Next::AwaitWorkers { is_asked }) => match self.check_workers_keys(&roots, server).await? {
                None if is_asked => (Action::Rotate, false),
                problem => {
                    if let Some(problem) = problem.as_ref().filter(|_| is_asked) {
                        self.warn("OperationRefused", &format!("The rotation is not completed: {}", problem.message))
                            .await;
                    }
                    self.report.insights.push((Insight::Rotation, problem));
                    self.enter(Some(RotationPhase::Prepared), site);
                    return Ok(());
                }
            },
            (None, Next::Rest) => {
                self.enter(phase, site);
                return Ok(());
            }
        };
        self.take_turn().await?;
        let working = |progress, subject: &str| Err(Halt::With(Outcome::Working(Stage::new(progress, subject))));
        if !rotation::is_quiet(&self.home, seen, self.report.now) {
            return working(96, "the Pods with the earlier keys to stop");
        }
        if rewrites && !self.rewrite_secrets(&roots, seen, server).await.map_err(in_shoot)? {
            return working(97, "the Secrets to be encrypted again");
        }
        site.on_seed.apply(vec![action], &self.home, seen).await.map_err(|error| refused(WRITE_FAILED, error))?;
        if phase != Some(RotationPhase::Completed) {
            self.enter(phase, site);
        }
        // End the turn, because each stage runs the whole plan again and its progress starts over.
        self.report.status.end_turn(TurnState::Succeeded);
        working(10, "the programs to take the next keys")
    }

    fn enter(&mut self, phase: Option<RotationPhase>, site: &Site) {
        let (now, status) = (self.report.time(), &mut self.report.extended);
        let Some(phase) = phase else {
            status.credentials.rotation = None;
            return;
        };
        let rotation = status.credentials.rotation.get_or_insert_default();
        if std::mem::replace(&mut rotation.phase, phase) != phase && phase == RotationPhase::Completed {
            rotation.last_completion_time = Some(now.clone());
            // Back up now, because a deleted Shoot is restored with the keys of its newest backup.
            status.backup.requested = site.takes_backups.then_some(now);
        }
    }

    /// Names the nodes that the end of the rotation would cut off.
    async fn check_workers_keys(&self, roots: &Roots, server: &Cluster<'_>) -> Result<Option<Problem>, Halt> {
        let label = format!("{AUTHORITY}={}", rotation::authority(roots));
        let lagging =
            async || server.list_metadata(&[Kind::Node], None, &label.replace('=', "!=")).await.map_err(in_shoot);
        let mut seen = lagging().await?;
        let kubelets = Selector::fields("spec.signerName=kubernetes.io/kube-apiserver-client-kubelet");
        server.read_all(Kind::CertificateSigningRequest, None, kubelets, &mut seen).await.map_err(in_shoot)?;
        server.apply(rotation::recognise(roots, &seen), &self.home, &mut seen).await.map_err(in_shoot)?;
        let names = Vec::from_iter(lagging().await?.iter().map(|(id, _)| id.name.clone()));
        Ok((!names.is_empty()).then(|| {
            let more = if names.len() > 10 { format!(" and {} more", names.len() - 10) } else { String::new() };
            let names = names[..names.len().min(10)].join(", ");
            let advice = format!(
                "Join each node again, or give it the new authority and a new certificate and label it {label}"
            );
            Problem::new("NodesNotRotated", format!("{names}{more} would be cut off. {advice}"))
        }))
    }

    /// Re-encrypts the Shoot's Secrets, and returns whether all are done. An empty patch makes the API server rewrite a
    /// Secret that is stored under an old key.
    async fn rewrite_secrets(
        &self,
        roots: &Roots,
        seed: &Inventory,
        server: &Cluster<'_>,
    ) -> Result<bool, ClusterError> {
        let (cursors, key, began) = (&self.controller.rewritten, Key::of(&**self.shoot), Instant::now());
        let epoch = digest(json!([roots.stored(), Record::read(&self.home, seed).restore]).to_string());
        let done = cursors.borrow_mut().remove(&key).filter(|(of, _)| *of == epoch).map(|(_, id)| id);
        let secrets = server.list_metadata(&[Kind::Secret], None, "").await?;
        let secrets = Vec::from_iter(secrets.iter().map(|(id, _)| id).filter(|id| Some(*id) > done.as_ref()));
        let client = server.client.get(&server.cx);
        let rewrite = async |id: &&Id| {
            let secrets = Request::new(Secret::url_path(&(), Some(&id.namespace)));
            let request = secrets.patch_metadata(&id.name, &PatchParams::default(), &Patch::Merge(json!({})));
            match async { client.request_text(request.map_err(kube::Error::BuildRequest)?).await }.await {
                Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
                result => result.map(drop).map_err(|error| ClusterError::of_call("encrypt a Secret again", &error)),
            }
        };
        for batch in secrets.chunks(WRITES_AT_ONCE) {
            try_join_all(batch.iter().map(rewrite)).await?;
            if let Some(last) = batch.last().filter(|_| began.elapsed() > LONGEST_REWRITE) {
                cursors.borrow_mut().insert(key, (epoch, (*last).clone()));
                return Ok(false);
            }
        }
        Ok(true)
    }
}
