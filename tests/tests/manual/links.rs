//! Every link within the repository leads to a file, and to a heading if it names one.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::{files, read, root};

#[test]
fn every_relative_link_in_markdown_resolves() {
    let mut broken = Vec::new();
    for page in files("").filter(|file| is_markdown(file)) {
        let targets = links(&read(&page)).into_iter().filter(|target| !target.contains(':'));
        broken.extend(targets.filter_map(|target| complaint(&page, page.parent().unwrap(), &target)));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_page_that_the_chart_or_the_source_names_exists() {
    let (mut named, mut broken) = (0, Vec::new());
    // The fixtures are a release's, and name that release's pages.
    for file in files("").filter(|file| !is_markdown(file) && !file.starts_with(root().join("tests/fixtures"))) {
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        let pages = mentions(&text).inspect(|_| named += 1);
        broken.extend(pages.filter_map(|page| complaint(&file, root(), page)));
    }
    assert!(named > 0 && broken.is_empty(), "{broken:#?}");
}

#[test]
fn a_missing_file_or_heading_is_noticed() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("page.md");
    let text = "# A Shoot's `status`\n## Limits\n## Limits\n```sh\n# Comment [a](code.md)\n```\n\n\
                | [a](#a-shoots-status) | [b](page.md#limits-1) |\n|---|---|\n| [c](#comment) | ![d](gone.png) |\n\n\
                <img src=\"lost.png\">\n";
    fs::write(&page, text).unwrap();
    let mut broken = links(text);
    broken.retain(|target| complaint(&page, folder.path(), target).is_some());
    assert_eq!(broken, ["#comment", "gone.png", "lost.png"]);
}

fn is_markdown(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "md")
}

/// What is wrong with a link in the file `from`, whose path is relative to `base`.
fn complaint(from: &Path, base: &Path, target: &str) -> Option<String> {
    let (path, anchor) = target.split_once('#').unwrap_or((target, ""));
    let file = if path.is_empty() { from.to_owned() } else { base.join(path) };
    let lacking = if !file.exists() {
        "file"
    } else if !anchor.is_empty() && is_markdown(&file) && !anchors(&read(&file)).contains(anchor) {
        "heading"
    } else {
        return None;
    };
    Some(format!("{}: {target}: no such {lacking}", from.strip_prefix(root()).unwrap_or(from).display()))
}

fn parse(markdown: &str) -> Parser<'_> {
    Parser::new_ext(markdown, Options::ENABLE_TABLES)
}

/// The targets of a page's links and images.
fn links(markdown: &str) -> Vec<String> {
    let mut targets = Vec::new();
    for event in parse(markdown) {
        match event {
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                targets.push(dest_url.into_string())
            }
            Event::Html(html) | Event::InlineHtml(html) => {
                let values = ["src=\"", "href=\""].into_iter().flat_map(|attribute| html.split(attribute).skip(1));
                targets.extend(values.filter_map(|value| Some(value.split_once('"')?.0.to_owned())));
            }
            _ => {}
        }
    }
    targets
}

/// The anchors that GitHub gives a page's headings.
fn anchors(markdown: &str) -> BTreeSet<String> {
    let (mut anchors, mut title) = (BTreeSet::new(), String::new());
    for event in parse(markdown) {
        match event {
            Event::Start(Tag::Heading { .. }) => title.clear(),
            Event::Text(text) | Event::Code(text) => title += &text,
            Event::End(TagEnd::Heading(_)) => {
                let mut anchor = title.to_lowercase().replace(' ', "-");
                anchor.retain(|c| c.is_alphanumeric() || "-_".contains(c));
                let mut candidates = (0..).map(|n| if n == 0 { anchor.clone() } else { format!("{anchor}-{n}") });
                let free = candidates.find(|candidate| !anchors.contains(candidate));
                anchors.extend(free);
            }
            _ => {}
        }
    }
    anchors
}

/// The pages of the manual that a text names by their paths, each with its anchor.
fn mentions(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_./#".contains(c));
    let paths = words.map(|word| word.trim_start_matches(['.', '/']).trim_end_matches('.'));
    paths.filter(|path| path.starts_with("docs/") && path.contains(".md"))
}
