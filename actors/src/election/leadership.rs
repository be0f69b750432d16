//! Telling controllers which term they are in.

use futures::Stream;
use tokio::sync::watch;

use crate::client::Term;

/// Where the elector announces each term and its end.
pub(crate) type Announcer = watch::Sender<Option<Term>>;

#[derive(Clone)]
pub(crate) struct Leadership(watch::Receiver<Option<Term>>);

impl Leadership {
    /// Begins on standby.
    pub(crate) fn elected() -> (Announcer, Self) {
        let (announcer, receiver) = watch::channel(None);
        (announcer, Self(receiver))
    }

    /// For a manager without election.
    pub(crate) fn uncontested() -> Self {
        Self(watch::channel(Some(Term::endless())).1)
    }

    pub(crate) fn current(&self) -> Option<Term> {
        self.0.borrow().clone().filter(Term::is_open)
    }

    /// Yields after each announcement.
    pub(crate) fn changes(&self) -> impl Stream<Item = ()> + use<> {
        futures::stream::unfold(self.0.clone(), async |mut receiver| {
            receiver.changed().await.ok().map(|()| ((), receiver))
        })
    }
}
