//! `docs/flags.md`, from the program's settings.

use crate::{code, keep_current, row};

const INTRODUCTION: &str = "\
# Flags

These are the flags of `troupe run`. Each is also an environment variable and a key of the configuration file.
[Configuration](configuration.md) explains those, and the forms and limits of the values. For the flags of another command,
run it with `--help`.

| Flag | Value | Default | Meaning |
|---|---|---|---|
";

#[test]
fn the_page_of_flags_is_current() {
    let mut page = INTRODUCTION.to_owned();
    for flag in troupe_manager::program().schema().unwrap().args() {
        let help = flag.get_help().unwrap().to_string();
        let with_default = help.strip_suffix(']').and_then(|help| help.rsplit_once(" [default: "));
        let (meaning, default) = with_default.unwrap_or((&help, ""));
        let (name, value) = (flag.get_long().unwrap(), &flag.get_value_names().unwrap()[0]);
        page += &row(&[&format!("`--{name}`"), &code(value), &code(default), meaning]);
    }
    keep_current("docs/flags.md", &page);
}
