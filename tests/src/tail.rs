use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

/// The lines of a growing file, each parsed once.
pub(crate) struct Tail<T> {
    file: BufReader<File>,
    unfinished: Vec<u8>,
    parse: fn(&str) -> Option<T>,
    items: Vec<T>,
}

impl<T> Tail<T> {
    pub(crate) fn open(path: &Path, parse: fn(&str) -> Option<T>) -> Self {
        let file = BufReader::new(File::open(path).expect("a log to follow"));
        Self { file, unfinished: Vec::new(), parse, items: Vec::new() }
    }

    pub(crate) fn read(&mut self) -> &[T] {
        loop {
            self.file.read_until(b'\n', &mut self.unfinished).expect("a readable log");
            if !self.unfinished.ends_with(b"\n") {
                return &self.items;
            }
            self.items.extend((self.parse)(String::from_utf8_lossy(&self.unfinished).trim_end()));
            self.unfinished.clear();
        }
    }
}
