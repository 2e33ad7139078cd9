//! uv's workspaces: several packages, each with a `pyproject.toml`, that share one virtual environment.
//!
//! Only two arrays of the file are needed, so they are picked out of its text without a TOML parser.

use std::path::Path;

use super::private_files::fits_pattern;
use super::root::is_outside_projects;

/// The root of the workspace that has this package as a member.
pub(crate) fn uv_workspace_of(package: &Path) -> Option<&Path> {
    if !package.join("pyproject.toml").is_file() {
        return None;
    }
    for root in package.ancestors().skip(1).take_while(|folder| !is_outside_projects(folder)) {
        let Ok(toml) = std::fs::read_to_string(root.join("pyproject.toml")) else { continue };
        let member = package.strip_prefix(root).ok()?.to_str()?;
        if is_listed(member, &toml, "members") && !is_listed(member, &toml, "exclude") {
            return Some(root);
        }
    }
    None
}

fn is_listed(member: &str, toml: &str, key: &str) -> bool {
    patterns_of(toml, key).iter().any(|pattern| fits_path(member, pattern))
}

/// The strings of the array `tool.uv.workspace.KEY`, whether it stands in a table, an inline table or a dotted key.
fn patterns_of(toml: &str, key: &str) -> Vec<String> {
    let settings = workspace_settings(toml);
    for (start, _) in settings.match_indices(key) {
        if let Some(value) = settings[start + key.len()..].trim_start().strip_prefix('=') {
            let array = value.split(']').next().unwrap_or_default();
            // Every second piece between quotes is the inside of a string.
            return array.split(['"', '\'']).skip(1).step_by(2).map(String::from).collect();
        }
    }
    Vec::new()
}

/// The lines that set something under `tool.uv.workspace`, without their comments and joined into one.
fn workspace_settings(toml: &str) -> String {
    let mut table = String::new();
    let mut settings = String::new();
    for line in toml.lines() {
        let line = line.split('#').next().unwrap_or_default().trim();
        if line.starts_with('[') {
            table = line.replace(['[', ']', ' '], "");
            continue;
        }
        let is_under_workspace = format!("{table}.{line}").trim_start_matches('.').starts_with("tool.uv.workspace");
        if is_under_workspace || has_open_array(&settings) {
            settings.push_str(line);
        }
    }
    settings
}

fn has_open_array(text: &str) -> bool {
    text.matches('[').count() > text.matches(']').count()
}

/// Whether a relative path fits a glob. A `**` stands for any number of names, and at the end for at least one.
fn fits_path(path: &str, pattern: &str) -> bool {
    let names: Vec<_> = path.split('/').collect();
    let mut parts: Vec<_> = pattern.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    // A run of `**` means what one does, and would multiply the ways to try.
    parts.dedup_by(|part, previous| *part == "**" && *previous == "**");
    fits_parts(&names, &parts)
}

fn fits_parts(names: &[&str], parts: &[&str]) -> bool {
    match (names, parts) {
        ([], _) | (_, []) => names.is_empty() && parts.is_empty(),
        (_, ["**"]) => true,
        ([_, later_names @ ..], ["**", later_parts @ ..]) => {
            fits_parts(names, later_parts) || fits_parts(later_names, parts)
        }
        ([name, later_names @ ..], [part, later_parts @ ..]) => {
            fits_pattern(name, part) && fits_parts(later_names, later_parts)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_are_read_however_the_table_is_written() {
        let spellings = [
            "[tool.uv.workspace]\nexclude = ['old']\nmembers = [\n  \"libs/*\", # all\n  'app',\n]\n[other]\nmembers = ['x']",
            "[tool.uv]\nworkspace = { members = ['libs/*', 'app'] }",
            "tool.uv.workspace.members = [\n'libs/*',\n'app']",
        ];
        for toml in spellings {
            assert_eq!(patterns_of(toml, "members"), ["libs/*", "app"], "{toml}");
        }
        assert!(patterns_of("[tool.other]\nmembers = ['x']", "members").is_empty());
        assert!(
            fits_path("libs/a", "./libs/*") && fits_path("libs/a/b", "libs/**") && !fits_path("libs/a/b", "libs/*")
        );
    }

    #[test]
    fn what_follows_a_double_star_must_fit_too() {
        for path in ["libs/core", "libs/a/core", "libs/a/core/core"] {
            assert!(fits_path(path, "libs/**/core"), "{path}");
        }
        for path in ["libs", "libs/a", "libs/core/a", "apps/core"] {
            assert!(!fits_path(path, "libs/**/core"), "{path}");
        }
        assert!(!fits_path("libs", "libs/**"));
    }
}
