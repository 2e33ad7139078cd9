//! `shell_command`: one program, with no shell. Each usual program has a list of options that neither write nor execute.

use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};

use super::files::Root;
use super::outcome::Outcome;
use crate::project::{Environment, PRIVATE_FILES, ProcessGroup, Umask};
use crate::secrets::Secrets;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CHARS: usize = 10_240;

/// A program, its flags, and its options that take a value.
const PROGRAMS: &[(&str, &str, &str)] = &[
    ("ls", "1aAdFhilprRsSt", ""),
    ("cat", "bns", ""),
    ("head", "q0123456789", "cn"),
    ("tail", "q0123456789", "cn"),
    ("grep", "cEFhHiIlLnoqrsvwx", "ABCem"),
    ("wc", "clmw", ""),
    ("sort", "bdfghnrsuV", "kt"),
    ("uniq", "cdiu", "fs"),
    ("cut", "s", "bcdf"),
    ("stat", "", "c"),
    ("file", "bi", ""),
    ("date", "IRu", ""),
    ("pwd", "", ""),
];
/// These open no file, whatever they are given.
const TEXT_ONLY: &[&str] = &["echo", "tr", "basename", "dirname", "which"];
const FIND_FLAGS: &[&str] = &["-print", "-empty", "-prune", "-not", "-and", "-or", "-a", "-o", "!", "(", ")"];
const FIND_OPTIONS: &[&str] =
    &["-name", "-iname", "-path", "-ipath", "-regex", "-type", "-size", "-mtime", "-mmin", "-maxdepth", "-mindepth"];

pub(super) async fn run(command: &str, root: &Root, env: &Environment, secrets: &Secrets) -> Outcome {
    let mut words = shlex::split(command)
        .filter(|words| !words.is_empty())
        .ok_or("the command is empty, or a quote is not closed")?;
    let program = words.remove(0);
    let is_allowed =
        env.setting("BINEX_SHELL_ALLOW").is_some_and(|names| names.split(',').any(|name| name.trim() == program));
    let is_trusted = is_allowed || env.setting("BINEX_SHELL_ALLOW_ALL") == Some("1");
    let mut variables = env.0.clone();
    variables.retain(|name, value| binex_proto::is_base_variable(name, value));
    if !is_trusted {
        words = checked(&program, words, root)?;
        // The run's own PATH may lead into the project, where a model can write.
        variables.insert("PATH".into(), "/usr/bin:/bin".into());
    }
    let mut command = Umask::of(env).command(&program, variables);
    command.args(words).current_dir(&root.path).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut process = ProcessGroup::spawn(&mut command).map_err(|cause| format!("cannot run `{program}`: {cause}"))?;
    let (stdout, stderr) = (start_of(process.child.stdout.take()), start_of(process.child.stderr.take()));
    let ended = tokio::time::timeout(TIMEOUT, async { tokio::join!(stdout, stderr, process.child.wait()) }).await;
    let (stdout, stderr, status) =
        ended.map_err(|_| format!("`{program}` did not end within {} s", TIMEOUT.as_secs()))?;
    let output = secrets.cut(&(stdout + &stderr), MAX_CHARS);
    match status.map_err(|cause| cause.to_string())?.code() {
        Some(0) => Ok(output),
        code => Err(format!("exit code {}\n{output}", code.unwrap_or(-1))),
    }
}

async fn start_of(pipe: Option<impl AsyncRead + Unpin>) -> String {
    let mut start = Vec::new();
    if let Some(mut pipe) = pipe {
        let _ = (&mut pipe).take(4 * MAX_CHARS as u64 + 4).read_to_end(&mut start).await;
        let _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
    }
    String::from_utf8_lossy(&start).into_owned()
}

/// The arguments to run it with: options first, so that the program reads them as they were checked.
fn checked(program: &str, words: Vec<String>, root: &Root) -> Outcome<Vec<String>> {
    if TEXT_ONLY.contains(&program) {
        return Ok(words);
    }
    if program == "find" {
        return check_find(&words, root).map(|()| words);
    }
    let (_, flags, valued) = PROGRAMS.iter().find(|(name, ..)| *name == program).ok_or_else(|| {
        let names = Vec::from_iter(PROGRAMS.iter().map(|(name, ..)| name).chain(TEXT_ONLY).copied()).join(", ");
        format!("`{program}` is not allowed; use find, {names}")
    })?;
    let (mut options, mut operands, mut has_pattern, mut words) = (Vec::new(), Vec::new(), false, words.into_iter());
    while let Some(word) = words.next() {
        match word
            .strip_prefix('-')
            .filter(|letters| !letters.is_empty())
            .map(|letters| letters.trim_start_matches(|it| flags.contains(it)))
        {
            None => operands.push(word),
            Some(_) if word == "--" => operands.extend(words.by_ref()),
            Some(_) if program == "grep" && word.starts_with("--include=") => options.push(word),
            Some("") => options.push(word),
            Some(rest) if rest.starts_with(|it| valued.contains(it)) => {
                has_pattern |= rest.starts_with('e');
                let value =
                    (rest.len() == 1).then(|| words.next().ok_or(format!("`{word}` needs a value"))).transpose()?;
                options.extend([word].into_iter().chain(value));
            }
            Some(_) => return Err(format!("`{program} {word}` is not allowed; its options are -{flags}{valued}")),
        }
    }
    let paths = match program {
        "date" if operands.iter().any(|operand| !operand.starts_with('+')) => {
            return Err("`date` takes only a +FORMAT".into());
        }
        "uniq" if operands.len() > 1 => return Err("`uniq` may not write a file".into()),
        "date" => &[],
        "grep" if !has_pattern => operands.get(1..).unwrap_or_default(),
        _ => &operands[..],
    };
    paths.iter().try_for_each(|path| root.resolve(path).map(drop))?;
    if program == "grep" {
        let home = root.home.iter().filter_map(|home| Some(home.file_name()?.to_string_lossy().into_owned()));
        let hidden = PRIVATE_FILES.iter().map(|name| in_any_case(name)).chain(home);
        options.extend(hidden.flat_map(|name| [format!("--exclude={name}"), format!("--exclude-dir={name}")]));
    }
    Ok([options, vec!["--".into()], operands].concat())
}

/// A pattern of names for grep, which has no option to ignore their case.
fn in_any_case(pattern: &str) -> String {
    let either =
        |it: char| if it.is_ascii_lowercase() { format!("[{it}{}]", it.to_ascii_uppercase()) } else { it.into() };
    pattern.chars().map(either).collect()
}

fn check_find(words: &[String], root: &Root) -> Outcome<()> {
    let mut words = words.iter().map(String::as_str).peekable();
    while let Some(path) = words.next_if(|word| !word.starts_with('-') && !FIND_FLAGS.contains(word)) {
        root.resolve(path)?;
    }
    while let Some(word) = words.next() {
        if !(FIND_FLAGS.contains(&word) || FIND_OPTIONS.contains(&word) && words.next().is_some()) {
            return Err(format!("`find {word}` is not allowed; use {}", [FIND_OPTIONS, FIND_FLAGS].concat().join(" ")));
        }
    }
    Ok(())
}
