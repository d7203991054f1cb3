//! The manual's walk-through, as it is printed.

use std::fs::File;
use std::process::Command;

use super::{assert_has, manual};
use crate::support::{BINARY, Site};

/// The code blocks in one language, joined.
fn blocks(text: &str, language: &str) -> String {
    text.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

#[test]
fn three_versions_end_in_one_shape() {
    let (site, page) = (Site::new(), manual("versions.md"));
    let section = page.split("\n## ").find(|section| section.starts_with("Walk-through")).unwrap();
    std::fs::create_dir(site.path("bin")).unwrap();
    std::os::unix::fs::symlink(BINARY, site.path("bin/schema-cdc")).unwrap();
    let status = Command::new("bash")
        .args(["-euc", &blocks(section, "sh")])
        .current_dir(site.path(""))
        .env("PATH", format!("{}:{}", site.path("bin").display(), std::env::var("PATH").unwrap()))
        .env("BROKER", crate::broker::fleet_url())
        .stdout(File::create(site.path("out")).unwrap())
        .stderr(File::create(site.path("log")).unwrap())
        .status()
        .unwrap();
    let [printed, log] = ["out", "log"].map(|name| std::fs::read_to_string(site.path(name)).unwrap());
    println!("{printed}{log}");
    assert!(status.success());
    let result: Vec<_> = printed.lines().filter(|line| line.contains('|')).collect();
    assert_eq!(result, blocks(section, "text").lines().collect::<Vec<_>>());
    assert_eq!(result.len(), 7);
    assert_has(&printed, r#""department":"UNKNOWN","first_name":"Sample","last_name":"Row""#);
}
