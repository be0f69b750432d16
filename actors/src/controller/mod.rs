//! Controllers: what an author writes, and the actor that runs it.

mod actor;
mod checks;
mod context;
mod env;
mod error;
mod fights;
mod handles;
mod installer;
mod instance;
mod job;
mod routing;
mod settling;
mod setup;
mod single_run;
mod task;
mod term;
#[cfg(test)]
mod tests;
mod watches;

use std::sync::Arc;

use kube::core::ObjectMeta;
use troupe_config::AnySetting;

pub use self::{
    checks::ProbeCheck,
    context::{ClusterContext, Context},
    error::{Error, ErrorContext},
    handles::{Api, Editor, Index, RawClient, Reader, Recorder, StatusWriter, Waker, Watch, Writer},
    setup::Setup,
    term::TermId,
};
pub(crate) use self::{
    checks::{Probe, ProbeChecks},
    env::ControllerEnv,
    instance::{ControllerSpec, Declarations, Inputs},
    single_run::SingleRun,
};
use crate::core::{Key, Next, Unreadable, View};

/// An object with this annotation set to `"true"` is not reconciled, nor cleaned up.
pub const PAUSED_ANNOTATION: &str = "troupe.dev/paused";

/// Whether an object is paused by [`PAUSED_ANNOTATION`].
pub fn is_paused(meta: &ObjectMeta) -> bool {
    meta.annotations.as_ref().and_then(|all| all.get(PAUSED_ANNOTATION)).is_some_and(|value| value == "true")
}

/// Reconciles the objects of one kind.
///
/// Each controller has its own thread, so neither it nor its futures need to be `Send`. Its reconciles interleave on
/// that thread at each `await`, and one key is never reconciled twice at once. Reconciles run only while this replica
/// is the leader and the controller's caches are synced, and may be cancelled at any `await`.
///
/// Caches can be stale. Before a step that destroys or restarts something, confirm its inputs with
/// [`Reader::live`].
#[allow(async_fn_in_trait, reason = "the futures stay on one thread, so no `Send` bound is wanted")]
pub trait Controller: Sized + 'static {
    /// The kind that is reconciled, given as the [`View`] type that its objects are decoded into.
    // For this bound rustc ignores `View`'s own message, but it quotes the line with its comment.
    type Object: View; // A CustomResource needs #[kube(derive = "PartialEq")]

    /// The name in `--controllers` and in logs: lower-case letters, digits and dashes.
    const NAME: &'static str;

    /// The controller's own flags. Read them with [`Setup::setting`]. Controllers that list the same `static` share it.
    const SETTINGS: &'static [&'static dyn AnySetting] = &[];

    /// Whether the controller runs only when `--controllers` names it, and not for `*`. Set this on a controller that
    /// you add to a released program, so that an upgrade does not switch it on.
    const ONLY_WHEN_NAMED: bool = false;

    /// Whether `setup` declares [webhooks](Setup::defaults). It gives the program the `--webhook-*` flags, which must be
    /// known before `setup` runs.
    const WEBHOOKS: bool = false;

    /// Declares everything that the controller reads and writes, and builds the controller from the handles that
    /// [`Setup`] returns.
    ///
    /// It must do no I/O, and must declare the same things each time: it also runs to derive RBAC rules and CRDs, and
    /// again after every panic.
    fn setup(s: &mut Setup<Self>) -> Self;

    /// Moves the actual state towards the state that `object` asks for. A panic here fails only this key.
    async fn reconcile(&self, object: Arc<Self::Object>, cx: &Context) -> Result<Next, Error>;

    /// Called instead of `reconcile` for an object that does not decode. By default it returns a terminal error.
    async fn unreadable(&self, object: Arc<Unreadable>, _cx: &Context) -> Result<Next, Error> {
        Err(Error::terminal(object))
    }

    /// Called instead of `reconcile` and `cleanup` for an object that is [paused](PAUSED_ANNOTATION). Use it to report
    /// the pause in the object's status, and change nothing else.
    async fn paused(&self, _object: Arc<Self::Object>, _cx: &Context) -> Result<(), Error> {
        Ok(())
    }

    /// Called instead of `reconcile` for an object that is being deleted, if [`Setup::finalizer`] was declared. The
    /// finalizer is removed when this returns [`Next::Done`].
    async fn cleanup(&self, _object: Arc<Self::Object>, _cx: &Context) -> Result<Next, Error> {
        Ok(Next::Done)
    }

    /// Called after an object is deleted, before any new object with the same name is reconciled. It is also called
    /// whenever a key without an object is queued, so it may run more than once. An error is retried as in `reconcile`.
    ///
    /// A deletion may be missed if it happens while this replica is not the leader. Put work that must not be missed in
    /// [`cleanup`](Self::cleanup).
    async fn gone(&self, _key: &Key<Self::Object>, _cx: &Context) -> Result<(), Error> {
        Ok(())
    }
}
