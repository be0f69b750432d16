//! The page's files, which the binary carries.

const HTML: &str = "text/html; charset=utf-8";
const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

/// The media type and contents of the file at a path.
pub(super) fn find(path: &str) -> Option<(&'static str, &'static str)> {
    Some(match path {
        "/" => (HTML, include_str!("page/index.html")),
        "/icon.svg" => ("image/svg+xml", include_str!("page/icon.svg")),
        "/page.css" => (CSS, include_str!("page/page.css")),
        "/tables.css" => (CSS, include_str!("page/tables.css")),
        "/tree.css" => (CSS, include_str!("page/tree.css")),
        "/charts.js" => (SCRIPT, include_str!("page/charts.js")),
        "/dom.js" => (SCRIPT, include_str!("page/dom.js")),
        "/page.js" => (SCRIPT, include_str!("page/page.js")),
        "/search.js" => (SCRIPT, include_str!("page/search.js")),
        "/summary.js" => (SCRIPT, include_str!("page/summary.js")),
        "/tables.js" => (SCRIPT, include_str!("page/tables.js")),
        "/tree.js" => (SCRIPT, include_str!("page/tree.js")),
        "/words.js" => (SCRIPT, include_str!("page/words.js")),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_script_and_style_sheet_in_the_folder_is_served() {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/manager/status/page");
        for file in std::fs::read_dir(folder).unwrap() {
            let name = file.unwrap().file_name().into_string().unwrap();
            let is_needed = [".js", ".css", ".svg"].iter().any(|end| name.ends_with(end));
            assert_eq!(super::find(&format!("/{name}")).is_some(), is_needed, "{name}");
        }
    }
}
