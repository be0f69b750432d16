//! Reading one kubeconfig file.
//!
//! kube's reader has no limit of size, panics on truncated UTF-16, and gives up on a long run of
//! comments, such as a few clusters that are commented out.

use std::{
    fs::File,
    io::Read,
    path::{MAIN_SEPARATOR, Path},
};

use serde_json::Value;

use super::document;
use crate::core::explain;

const LARGEST: u64 = 16 << 20;
const COMMAND: &str = "/user/exec/command";

pub(super) fn read(file: &Path) -> Result<Vec<Value>, String> {
    let mut bytes = Vec::new();
    let read = File::open(file).and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes));
    if read.map_err(|error| error.to_string())? as u64 > LARGEST {
        return Err("it is larger than the limit of 16 MiB".into());
    }
    let mut documents = parse(&bytes)?;
    let file = std::path::absolute(file).map_err(|error| error.to_string())?;
    documents.iter_mut().for_each(|document| resolve_paths(document, file.parent().unwrap_or(&file)));
    Ok(documents)
}

fn parse(bytes: &[u8]) -> Result<Vec<Value>, String> {
    let text = troupe_config::text::decode(bytes).map_err(|error| format!("it is not valid {}", error.encoding))?;
    // The full message quotes the lines around the fault, and they may hold a key.
    let documents = document::parse(&text).map_err(|error| explain(error.without_snippet()))?;
    if documents.iter().all(Value::is_object) { Ok(documents) } else { Err("it is not a YAML mapping".into()) }
}

/// As in kubectl, a path is relative to the file that names it.
fn resolve_paths(document: &mut Value, folder: &Path) {
    for (list, field) in [
        ("clusters", "/cluster/certificate-authority"),
        ("users", "/user/client-certificate"),
        ("users", "/user/client-key"),
        ("users", "/user/tokenFile"),
        ("users", COMMAND),
    ] {
        for entry in document[list].as_array_mut().into_iter().flatten() {
            // A bare command is looked for in PATH.
            if let Some(Value::String(path)) = entry.pointer_mut(field)
                && (field != COMMAND || path.contains(MAIN_SEPARATOR))
            {
                *path = folder.join(&path).to_string_lossy().into_owned();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "
clusters:
- {name: east, cluster: {certificate-authority: ca.crt}}
users:
- {name: a, user: {client-key: /keys/a, tokenFile: '', exec: {command: bin/login}}}
- {name: b, user: {exec: {command: aws}}}
";

    #[test]
    fn comments_and_encodings_make_no_difference() {
        let commented = CLEAN.replace("users:\n", &format!("users:\n{}", "# - name: old\n".repeat(500)));
        let windows = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let json = |bytes| parse(bytes).unwrap();
        for bytes in [commented.as_bytes(), windows.as_bytes(), &utf16] {
            assert_eq!(json(bytes), json(CLEAN.as_bytes()));
        }
        assert_eq!(parse(&utf16[..utf16.len() - 1]).unwrap_err(), "it is not valid UTF-16LE");
    }

    #[cfg(unix)]
    #[test]
    fn an_endless_file_is_refused() {
        assert!(read(Path::new("/dev/zero")).unwrap_err().contains("16 MiB"));
    }

    #[cfg(unix)]
    #[test]
    fn paths_are_relative_to_the_file() {
        let mut json = parse(CLEAN.as_bytes()).unwrap().remove(0);
        resolve_paths(&mut json, Path::new("/kube"));
        assert_eq!(json["clusters"][0]["cluster"]["certificate-authority"], "/kube/ca.crt");
        let [a, b] = [0, 1].map(|index| &json["users"][index]["user"]);
        assert_eq!(a["client-key"], "/keys/a");
        assert!(a["tokenFile"].is_null());
        assert_eq!([&a["exec"]["command"], &b["exec"]["command"]], ["/kube/bin/login", "aws"]);
    }
}
