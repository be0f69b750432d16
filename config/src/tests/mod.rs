//! The crate as a program uses it: flags, variables and a file go in, options or one line come out.

mod file;
mod options;
mod sources;

use crate::{Config, Options, Schema, settings};

const CONTROLLERS: [&str; 3] = ["establishing", "nodepool", "yurtappdaemon"];

/// What a user gives to the program `troupe`.
#[derive(Default)]
struct Input<'a> {
    flags: &'a [&'a str],
    env: &'a [(&'a str, &'a str)],
    file: Option<&'a [u8]>,
}

fn flags<'a>(flags: &'a [&'a str]) -> Input<'a> {
    Input { flags, ..Input::default() }
}

fn env<'a>(env: &'a [(&'a str, &'a str)]) -> Input<'a> {
    Input { env, ..Input::default() }
}

fn file(content: &(impl AsRef<[u8]> + ?Sized)) -> Input<'_> {
    Input { file: Some(content.as_ref()), ..Input::default() }
}

impl Input<'_> {
    /// Errors call the file `FILE`.
    fn load(&self) -> Result<(Config, Options), String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        let path = file.path().to_str().unwrap();
        let mut args = [&["troupe"], self.flags].concat();
        if let Some(content) = self.file {
            std::fs::write(path, content).unwrap();
            args.extend(["--config", path]);
        }
        let schema = Schema::new("troupe", settings::ALL.to_vec()).unwrap();
        let command = clap::Command::new("troupe").args(schema.args());
        let flags = command.try_get_matches_from(args).unwrap();
        let env = self.env.iter().map(|(k, v)| (k.into(), v.into()));
        let loaded = schema.load(&flags, env).and_then(|config| {
            let options = Options::new(&config, &CONTROLLERS)?;
            Ok((config, options))
        });
        loaded.map_err(|error| error.to_string().replace(path, "FILE"))
    }

    #[track_caller]
    fn options(&self) -> Options {
        self.load().unwrap().1
    }

    #[track_caller]
    fn assert_refused(&self, start: &str, then: &str) {
        let error = self.load().unwrap_err();
        assert!(error.starts_with(start) && error.contains(then), "{error}");
        assert!(error.len() < 400 && !error.contains(char::is_control), "{error:?}");
    }
}
