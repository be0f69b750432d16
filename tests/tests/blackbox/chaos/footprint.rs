/// What a process holds. Only Linux tells, so elsewhere all is zero.
#[derive(Debug, Default)]
pub(super) struct Footprint {
    heap_kib: usize,
    threads: usize,
    sockets: usize,
}

impl Footprint {
    pub(super) fn of(process: u32) -> Self {
        if !cfg!(target_os = "linux") {
            return Self::default();
        }
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
        let field = |name| {
            let value = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
            value.split_whitespace().next().unwrap().parse().unwrap()
        };
        let files = std::fs::read_dir(format!("/proc/{process}/fd")).unwrap();
        let targets = files.filter_map(|file| file.ok()?.path().read_link().ok());
        let sockets = targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count();
        // The binary's own pages are left out: they grow with the code that has run.
        Self { heap_kib: field("RssAnon:"), threads: field("Threads:"), sockets }
    }

    /// The allowances do not grow with the length of a run, so a long one shows any leak.
    pub(super) fn is_near(&self, baseline: &Self) -> bool {
        self.heap_kib <= baseline.heap_kib + 6 * 1024
            && self.threads <= baseline.threads
            && self.sockets <= baseline.sockets + 8
    }
}
