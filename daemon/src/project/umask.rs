//! The permissions of the files that a run makes. The daemon's own umask is that of whichever client happened to start
//! it, so each client reports its own in a variable.

use std::ffi::OsStr;
use std::fs::{DirBuilder, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::LazyLock;

use binex_proto::UMASK_VARIABLE;
use tokio::process::Command;

use super::environment::{Environment, Variables};

/// The usual umask, with which only the owner may write.
const USUAL: u32 = 0o022;

static DAEMON_UMASK: LazyLock<Option<u32>> = LazyLock::new(binex_proto::current_umask);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Umask(u32);

impl Umask {
    /// The umask that the run's client reported. A run that no client started, such as a scheduled one, gets the
    /// daemon's, but never one that is laxer than usual.
    pub(crate) fn of(env: &Environment) -> Self {
        let reported = env.setting(UMASK_VARIABLE).and_then(|octal| u32::from_str_radix(octal, 8).ok());
        let fallback = DAEMON_UMASK.unwrap_or(USUAL) | USUAL;
        Self(reported.unwrap_or(fallback) & 0o777)
    }

    /// A command that runs a program with this umask, and with no variables but these.
    pub(crate) fn command(self, program: impl AsRef<OsStr>, variables: Variables) -> Command {
        if *DAEMON_UMASK != Some(self.0) {
            return self.command_through_shell(program.as_ref(), variables);
        }
        let mut command = Command::new(program);
        command.env_clear().envs(variables);
        command
    }

    /// All threads share one umask, so another is set in the child, by a shell that then becomes the program.
    fn command_through_shell(self, program: &OsStr, variables: Variables) -> Command {
        let (mut for_shell, oddly_named): (Variables, Variables) =
            variables.into_iter().partition(|(name, _)| is_shell_name(name));
        let mut script = format!("umask {self}; exec");
        // A shell drops the variables that it cannot name. So each of those travels as `NAME=value` under another name,
        // and `env` sets it.
        if !oddly_named.is_empty() {
            script.push_str(" /usr/bin/env");
        }
        for (number, (name, value)) in oddly_named.into_iter().enumerate() {
            script.push_str(&format!(" \"$BINEX_VARIABLE_{number}\""));
            for_shell.insert(format!("BINEX_VARIABLE_{number}"), format!("{name}={value}"));
        }
        script.push_str(" \"$@\"");
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &script, "sh"]).arg(program).env_clear().envs(for_shell);
        command
    }

    /// Opens a file to be written from its start. If it is new, it and any new folders above it get this umask.
    pub(crate) fn create_file(self, path: &Path) -> io::Result<File> {
        let folder_mode = 0o777 & !self.0;
        let file_mode = 0o666 & !self.0;
        let missing_folders: Vec<_> = path.ancestors().skip(1).take_while(|folder| !folder.exists()).collect();
        // The daemon's umask narrows the mode that is asked for, so each mode is set again.
        for folder in missing_folders.into_iter().rev() {
            DirBuilder::new().recursive(true).mode(folder_mode).create(folder)?;
            std::fs::set_permissions(folder, Permissions::from_mode(folder_mode))?;
        }
        match OpenOptions::new().write(true).create_new(true).mode(file_mode).open(path) {
            Ok(file) => {
                file.set_permissions(Permissions::from_mode(file_mode))?;
                Ok(file)
            }
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => File::create(path),
            Err(cause) => Err(cause),
        }
    }
}

impl std::fmt::Display for Umask {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{:03o}", self.0)
    }
}

fn is_shell_name(name: &str) -> bool {
    !name.starts_with(|first: char| first.is_ascii_digit())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_file_and_its_folders_get_the_umask_and_an_old_file_keeps_its_mode() {
        let folder = tempfile::tempdir().unwrap();
        let mode_of = |path: &str| folder.path().join(path).metadata().unwrap().permissions().mode() & 0o777;
        Umask(0o077).create_file(&folder.path().join("a/b/private")).unwrap();
        Umask(0o002).create_file(&folder.path().join("c/shared")).unwrap();
        Umask(0o002).create_file(&folder.path().join("a/b/private")).unwrap();
        assert_eq!(["a", "a/b", "a/b/private", "c", "c/shared"].map(mode_of), [0o700, 0o700, 0o600, 0o775, 0o664]);
    }

    #[tokio::test]
    async fn a_program_gets_the_umask_its_arguments_and_variables_of_any_name() {
        let mut command = Umask(0o057).command("/bin/sh", Variables::new());
        let output = command.args(["-c", "umask; echo \"$0\"", "a $b"]).output().await.unwrap();
        assert_eq!(output.stdout, b"0057\na $b\n");
        let variables = Variables::from([("odd-name".into(), "x 'y'".into())]);
        let output = Umask(0o057).command("/usr/bin/printenv", variables).arg("odd-name").output().await.unwrap();
        assert_eq!(output.stdout, b"x 'y'\n");
    }
}
