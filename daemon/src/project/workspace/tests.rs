//! Tests of saves, retries, replays and the first format, on real repositories.

use std::path::PathBuf;

use super::*;
use crate::project::Environment;
use crate::secrets::Secrets;

struct Fixture {
    home: tempfile::TempDir,
    env: Environment,
}

impl Fixture {
    fn new() -> Self {
        let env = Environment([("PATH".to_owned(), std::env::var("PATH").unwrap())].into());
        Self { home: tempfile::tempdir().unwrap(), env }
    }

    fn root(&self, run: &str) -> PathBuf {
        self.home.path().join(run)
    }

    async fn open(&self, run: &str, seed: Seed<'_>) -> Workspace {
        let workspace = Workspace::default();
        workspace.open(&self.root(run), seed, &self.env, &Secrets::default()).await.unwrap();
        workspace
    }

    fn shell(&self, run: &str, script: &str) -> String {
        std::fs::create_dir_all(self.root(run)).unwrap();
        let mut shell = std::process::Command::new("sh");
        shell.args(["-ec", script]).current_dir(self.root(run)).env("GIT_CONFIG_GLOBAL", "/dev/null");
        for name in ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"] {
            shell.env(name, "test");
        }
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    async fn write(&self, workspace: &Workspace, run: &str, node: &str, script: &str) -> Option<String> {
        let visit = workspace.enter(writer(node)).await.unwrap();
        self.shell(run, script);
        visit.leave(Changes::Commit).await.unwrap()
    }
}

fn writer(node: &str) -> Role {
    Role::Writer { commit_message: format!("node: {node}\n\npass 1") }
}

#[tokio::test]
async fn a_save_carries_on_in_a_replay_and_is_merged_there() {
    let fixture = Fixture::new();
    let first = fixture.open("first", Seed::Empty).await;
    let paused = first.enter(writer("a")).await.unwrap();
    fixture.shell("first", "mkdir empty; echo a > a");
    let save = first.save().await.unwrap();
    drop(paused);
    let commits = Vec::from_iter(fixture.write(&first, "first", "b", "echo b > b; git gc -q --prune=now").await);

    let second = fixture.open("second", Seed::Replay(fixture.root("first"), &commits)).await;
    std::fs::remove_dir_all(fixture.root("first")).unwrap();
    let resumed = second.enter(writer("a")).await.unwrap();
    second.restore(&save).await.unwrap();
    assert_eq!(fixture.shell("second", "echo *"), "a empty");
    resumed.leave(Changes::Commit).await.unwrap();
    assert_eq!(fixture.shell("second", "echo *; git status --short"), "a b empty");
}

#[tokio::test]
async fn an_attempt_that_is_made_again_counts_once_even_under_another_writers_commit() {
    let fixture = Fixture::new();
    let workspace = fixture.open("first", Seed::Empty).await;
    let mut commits = Vec::from_iter(fixture.write(&workspace, "first", "a", "echo refused >> a").await);
    commits.extend(fixture.write(&workspace, "first", "b", "echo b >> b").await);
    let restarted = fixture.open("first", Seed::Empty).await;
    for script in ["echo again >> a", "echo again >> a"] {
        commits.extend(fixture.write(&restarted, "first", "a", script).await);
    }
    commits.extend(fixture.write(&restarted, "first", "c", "echo refused > c").await);
    assert_eq!(fixture.write(&restarted, "first", "c", "true").await, None);

    fixture.open("second", Seed::Replay(fixture.root("first"), &commits)).await;
    for run in ["first", "second"] {
        assert_eq!(fixture.shell(run, "cat *"), "again\nb", "{run}");
    }
}

/// The commands are those with which the first format made its commits and saves.
#[tokio::test]
async fn a_workspace_of_the_first_format_keeps_its_files_and_its_waiting_writer() {
    let fixture = Fixture::new();
    let made = fixture.shell(
        "old",
        r"git init -q; echo '* text=auto' > .gitattributes; printf 'x\r\n' > dos; touch -t 200001010000 dos
        git add -A; git commit -qm 'workspace: baseline'; git tag binex-baseline
        mkdir app; (cd app; echo inner > f; git init -q; git add f; git commit -qm inner)
        git add -A; git commit -qm 'node: a' -m 'pass 1'; git rev-parse HEAD
        echo saved > b; git add -A; git commit-tree -p HEAD -m unfinished $(git write-tree); git reset -q --hard",
    );
    let (commit, save) = made.split_once('\n').unwrap();
    let commits = [commit.to_owned()];
    let secrets = Secrets::default();
    let seed = || Seed::Replay(fixture.root("old"), &commits);
    let too_early = Workspace::default().open(&fixture.root("replay"), seed(), &fixture.env, &secrets).await;
    assert!(too_early.unwrap_err().message.contains("an older Binex did not keep"));
    fixture.open("bare", Seed::Replay(fixture.root("old"), &[])).await;
    assert_eq!(fixture.shell("bare", "git log --format=%s"), "workspace: replay\nworkspace: baseline");

    let workspace = fixture.open("old", Seed::Empty).await;
    let visit = workspace.enter(writer("b")).await.unwrap();
    workspace.restore(save).await.unwrap();
    let read_all = "cat dos b app/f; git -C app log --format=%s";
    assert_eq!(fixture.shell("old", read_all), "x\r\nsaved\ninner\ninner");
    visit.leave(Changes::Commit).await.unwrap();
    assert_eq!(fixture.shell("old", read_all), "x\r\nsaved\ninner\ninner");
    fixture.open("replay", seed()).await;
    assert_eq!(fixture.shell("replay", "cat dos app/f"), "x\r\ninner");
}
