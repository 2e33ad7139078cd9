//! uv's workspaces: several packages, each with a `pyproject.toml`, that share one virtual environment.

use std::path::Path;

use super::is_outside_projects;
use super::private_files::fits_pattern;

/// The root of the workspace that has this package as a member.
pub(crate) fn uv_workspace_of(package: &Path) -> Option<&Path> {
    if !package.join("pyproject.toml").is_file() {
        return None;
    }
    for root in package.ancestors().skip(1).take_while(|folder| !is_outside_projects(folder)) {
        let Ok(text) = std::fs::read_to_string(root.join("pyproject.toml")) else { continue };
        let member = package.strip_prefix(root).ok()?.to_str()?;
        let is_listed = |key| patterns_of(&text, key).iter().any(|pattern| fits_path(member, pattern));
        if is_listed("members") && !is_listed("exclude") {
            return Some(root);
        }
    }
    None
}

/// The strings of the array `tool.uv.workspace.KEY`, whether it stands in a table, an inline table or a dotted key.
fn patterns_of(toml: &str, key: &str) -> Vec<String> {
    let (mut table, mut settings) = (String::new(), String::new());
    for line in toml.lines() {
        let line = line.split('#').next().unwrap_or_default().trim();
        if line.starts_with('[') {
            table = line.replace(['[', ']', ' '], "");
        } else if format!("{table}.{line}").trim_start_matches('.').starts_with("tool.uv.workspace")
            || settings.matches('[').count() > settings.matches(']').count()
        {
            settings.push_str(line);
        }
    }
    for (start, _) in settings.match_indices(key) {
        if let Some(value) = settings[start + key.len()..].trim_start().strip_prefix('=') {
            let array = value.split(']').next().unwrap_or_default();
            return array.split(['"', '\'']).skip(1).step_by(2).map(String::from).collect();
        }
    }
    Vec::new()
}

fn fits_path(path: &str, pattern: &str) -> bool {
    let mut names = path.split('/');
    for part in pattern.split('/').filter(|part| !matches!(*part, "" | ".")) {
        match names.next() {
            Some(_) if part == "**" => return true,
            Some(name) if fits_pattern(name, part) => {}
            _ => return false,
        }
    }
    names.next().is_none()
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
}
