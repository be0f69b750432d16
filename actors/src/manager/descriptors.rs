//! The open-file limit. Over HTTP/1.1, each watch needs its own socket.

/// For requests, listeners and the watches that are opened while running.
#[cfg(unix)]
const SPARE: u64 = 64;

/// Raises the process's soft limit of open files to its hard limit, as every Go program does.
#[cfg(unix)]
pub(super) fn make_room(watches: usize) -> Result<(), String> {
    use rustix::process::{Resource::Nofile, Rlimit, getrlimit, setrlimit};

    let (Rlimit { current, maximum }, needed) = (getrlimit(Nofile), watches as u64 + SPARE);
    // macOS refuses an unlimited soft limit, even where the hard one is.
    let wanted = maximum.unwrap_or(needed.max(10_240));
    if current.is_some_and(|current| current < wanted) {
        _ = setrlimit(Nofile, Rlimit { current: Some(wanted), maximum });
    }
    match getrlimit(Nofile).current {
        Some(limit) if limit < needed => Err(format!(
            "{watches} watches need {needed} open files, and the hard limit is {limit}: raise it, or give fewer --namespaces"
        )),
        _ => Ok(()),
    }
}

#[cfg(not(unix))]
pub(super) fn make_room(_watches: usize) -> Result<(), String> {
    Ok(())
}
