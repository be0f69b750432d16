//! Whether a fleet is a YurtAppDaemon's or a YurtAppSet's.
//!
//! | As under OpenYurt | A daemon | A set |
//! |---|---|---|
//! | Changes for some pools | Are in an overrider, and in no revision | Are its tweaks, and in its revisions |
//! | Its workloads | Match its `selector` | Have its name as a label |
//! | Its pods | Tolerate the pool's taints, and always pull by default | Are as the template says |

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Daemon,
    Set,
}

impl Flavor {
    pub const ALL: [Self; 2] = [Self::Daemon, Self::Set];

    pub fn kind(self) -> &'static str {
        self.pick("YurtAppDaemon", "YurtAppSet")
    }

    /// Its controller's name, in OpenYurt as in Troupe. It is also what kubectl calls the kind.
    pub fn controller(self) -> &'static str {
        self.pick("yurtappdaemon", "yurtappset")
    }

    /// The source component of its Events. It matches OpenYurt's, so that existing filters keep working.
    pub fn component(self) -> &'static str {
        self.pick("yurt-app-daemon-controller", "yurt-app-set-controller")
    }

    pub fn pick<T>(self, of_a_daemon: T, of_a_set: T) -> T {
        if self == Self::Daemon { of_a_daemon } else { of_a_set }
    }
}
