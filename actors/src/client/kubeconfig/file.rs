//! Reading one kubeconfig file.
//!
//! kube's reader has no limit of size, panics on truncated UTF-16, and gives up on a long run of
//! comments, such as a few clusters that are commented out.

use std::{
    fs::File,
    io::Read,
    path::{MAIN_SEPARATOR, Path},
};

use kube::config::Kubeconfig;

use crate::core::explain;

const LARGEST: u64 = 16 << 20;

pub(super) fn read(file: &Path) -> Result<Kubeconfig, String> {
    let mut bytes = Vec::new();
    let read = File::open(file).and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes));
    if read.map_err(|error| error.to_string())? as u64 > LARGEST {
        return Err("it is larger than the limit of 16 MiB".into());
    }
    let mut kubeconfig = parse(&bytes)?;
    let file = std::path::absolute(file).map_err(|error| error.to_string())?;
    resolve_paths(&mut kubeconfig, file.parent().unwrap_or(&file));
    Ok(kubeconfig)
}

fn parse(bytes: &[u8]) -> Result<Kubeconfig, String> {
    let text = troupe_config::text::decode(bytes).map_err(|error| format!("it is not valid {}", error.encoding))?;
    let options = serde_saphyr::options! { emit_comments: false };
    let documents: Vec<Kubeconfig> = serde_saphyr::from_multiple_with_options(&text, options)
        // The full message quotes the lines around the fault, and they may hold a key.
        .map_err(|error| explain(error.without_snippet()))?;
    let merged = documents.into_iter().try_fold(Kubeconfig::default(), Kubeconfig::merge);
    let mut kubeconfig = merged.map_err(|error| explain(&error))?;
    // kubectl saves "no context" as an empty name, which must not hide a later file's.
    kubeconfig.current_context.take_if(|name| name.is_empty());
    Ok(kubeconfig)
}

/// As in kubectl, a path is relative to the file that names it, and an empty one is none.
fn resolve_paths(kubeconfig: &mut Kubeconfig, folder: &Path) {
    let resolve = |path: &mut Option<String>| {
        let given = path.take().filter(|path| !path.is_empty());
        *path = given.map(|path| folder.join(path).to_string_lossy().into_owned());
    };
    for cluster in kubeconfig.clusters.iter_mut().flat_map(|entry| &mut entry.cluster) {
        resolve(&mut cluster.certificate_authority);
        cluster.certificate_authority_data.take_if(|data| data.is_empty());
    }
    for user in kubeconfig.auth_infos.iter_mut().flat_map(|entry| &mut entry.auth_info) {
        resolve(&mut user.client_certificate);
        resolve(&mut user.client_key);
        resolve(&mut user.token_file);
        // A bare command is looked for in PATH.
        if let Some(exec) = &mut user.exec
            && exec.command.as_ref().is_some_and(|command| command.contains(MAIN_SEPARATOR))
        {
            resolve(&mut exec.command);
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
        let json = |bytes| serde_json::json!(parse(bytes).unwrap());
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
        let mut kubeconfig = parse(CLEAN.as_bytes()).unwrap();
        resolve_paths(&mut kubeconfig, Path::new("/kube"));
        let json = serde_json::json!(kubeconfig);
        assert_eq!(json["clusters"][0]["cluster"]["certificate-authority"], "/kube/ca.crt");
        let [a, b] = [0, 1].map(|index| &json["users"][index]["user"]);
        assert_eq!(a["client-key"], "/keys/a");
        assert!(a["tokenFile"].is_null());
        assert_eq!([&a["exec"]["command"], &b["exec"]["command"]], ["/kube/bin/login", "aws"]);
    }
}
