//! The programs that a model may run without the user's leave, each with the options that neither write nor execute.
//! Every path among the arguments must be one that the file tools would accept.

use crate::adapters::tools::files::Root;
use crate::adapters::tools::outcome::Outcome;
use crate::project::PRIVATE_FILES;

/// A program whose options are single letters.
struct Program {
    name: &'static str,
    /// The letters of the options that stand alone.
    flags: &'static str,
    /// The letters of the options that take a value.
    with_value: &'static str,
}

const PROGRAMS: &[Program] = &[
    Program { name: "ls", flags: "1aAdFhilprRsSt", with_value: "" },
    Program { name: "cat", flags: "bns", with_value: "" },
    Program { name: "head", flags: "q0123456789", with_value: "cn" },
    Program { name: "tail", flags: "q0123456789", with_value: "cn" },
    Program { name: "grep", flags: "cEFhHiIlLnoqrsvwx", with_value: "ABCem" },
    Program { name: "wc", flags: "clmw", with_value: "" },
    Program { name: "sort", flags: "bdfghnrsuV", with_value: "kt" },
    Program { name: "uniq", flags: "cdiu", with_value: "fs" },
    Program { name: "cut", flags: "s", with_value: "bcdf" },
    Program { name: "stat", flags: "", with_value: "c" },
    Program { name: "file", flags: "bi", with_value: "" },
    Program { name: "date", flags: "IRu", with_value: "" },
    Program { name: "pwd", flags: "", with_value: "" },
];
/// These programs open no file, whatever they are given.
const TEXT_ONLY: &[&str] = &["echo", "tr", "basename", "dirname", "which"];
const FIND_FLAGS: &[&str] = &["-print", "-empty", "-prune", "-not", "-and", "-or", "-a", "-o", "!", "(", ")"];
const FIND_OPTIONS_WITH_VALUE: &[&str] =
    &["-name", "-iname", "-path", "-ipath", "-regex", "-type", "-size", "-mtime", "-mmin", "-maxdepth", "-mindepth"];

#[derive(Default)]
struct Arguments {
    /// The options, with their values.
    options: Vec<String>,
    operands: Vec<String>,
    /// Whether grep has its pattern from `-e`. If not, its first operand is the pattern.
    has_pattern_option: bool,
}

/// The arguments to run a program with. Options come first and end with `--`, so that the program reads each word as
/// it was checked.
pub(super) fn checked_arguments(name: &str, words: Vec<String>, root: &Root) -> Outcome<Vec<String>> {
    if TEXT_ONLY.contains(&name) {
        return Ok(words);
    }
    if name == "find" {
        check_find(&words, root)?;
        return Ok(words);
    }
    let program = Program::named(name)?;
    let arguments = program.parse(words)?;
    for path in program.paths_among(&arguments)? {
        root.resolve(path)?;
    }
    let mut checked = arguments.options;
    if name == "grep" {
        checked.extend(grep_exclusions(root));
    }
    checked.push("--".into());
    checked.extend(arguments.operands);
    Ok(checked)
}

impl Program {
    fn named(name: &str) -> Outcome<&'static Self> {
        if let Some(program) = PROGRAMS.iter().find(|program| program.name == name) {
            return Ok(program);
        }
        let mut names: Vec<_> = PROGRAMS.iter().map(|program| program.name).collect();
        names.extend(TEXT_ONLY);
        Err(format!("`{name}` is not allowed; use find, {}", names.join(", ")))
    }

    /// Sorts the words into options and operands, and refuses any option that is not listed.
    fn parse(&self, words: Vec<String>) -> Outcome<Arguments> {
        let Self { name, flags, with_value } = *self;
        let mut arguments = Arguments::default();
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            if word == "--" {
                arguments.operands.extend(words);
                break;
            }
            if word == "-" || !word.starts_with('-') {
                arguments.operands.push(word);
                continue;
            }
            // One word may hold several flags, then one option that takes a value, and then that value: `-rnA3`.
            let after_flags = word[1..].trim_start_matches(|letter| flags.contains(letter));
            let is_grep_include = name == "grep" && word.starts_with("--include=");
            if after_flags.is_empty() || is_grep_include {
                arguments.options.push(word);
                continue;
            }
            if !after_flags.starts_with(|letter| with_value.contains(letter)) {
                return Err(format!("`{name} {word}` is not allowed; its options are -{flags}{with_value}"));
            }
            arguments.has_pattern_option |= after_flags.starts_with('e');
            let is_value_next_word = after_flags.len() == 1;
            if is_value_next_word {
                let value = words.next().ok_or_else(|| format!("`{word}` needs a value"))?;
                arguments.options.extend([word, value]);
            } else {
                arguments.options.push(word);
            }
        }
        Ok(arguments)
    }

    /// The operands that name files to read. An operand that would set the clock or write a file is refused.
    fn paths_among<'a>(&self, arguments: &'a Arguments) -> Outcome<&'a [String]> {
        let operands = &arguments.operands;
        match self.name {
            "date" if operands.iter().all(|operand| operand.starts_with('+')) => Ok(&[]),
            "date" => Err("`date` takes only a +FORMAT".into()),
            "uniq" if operands.len() > 1 => Err("`uniq` may not write a file".into()),
            "grep" if !arguments.has_pattern_option => Ok(operands.get(1..).unwrap_or_default()),
            _ => Ok(operands),
        }
    }
}

/// The options that keep a recursive grep out of private files and the Binex home.
fn grep_exclusions(root: &Root) -> Vec<String> {
    let mut patterns: Vec<_> = PRIVATE_FILES.iter().map(|pattern| in_any_case(pattern)).collect();
    if let Some(home) = &root.home
        && let Some(name) = home.file_name()
    {
        patterns.push(name.to_string_lossy().into_owned());
    }
    let mut options = Vec::new();
    for pattern in patterns {
        options.push(format!("--exclude={pattern}"));
        options.push(format!("--exclude-dir={pattern}"));
    }
    options
}

/// Writes `.env` as `.[eE][nN][vV]`, since grep has no option to ignore the case of file names.
fn in_any_case(pattern: &str) -> String {
    let mut rewritten = String::new();
    for character in pattern.chars() {
        if character.is_ascii_lowercase() {
            rewritten.extend(['[', character, character.to_ascii_uppercase(), ']']);
        } else {
            rewritten.push(character);
        }
    }
    rewritten
}

/// `find` takes its paths first, and then an expression.
fn check_find(words: &[String], root: &Root) -> Outcome<()> {
    let mut words = words.iter().map(String::as_str).peekable();
    while let Some(path) = words.next_if(|word| !word.starts_with('-') && !FIND_FLAGS.contains(word)) {
        root.resolve(path)?;
    }
    while let Some(word) = words.next() {
        if FIND_FLAGS.contains(&word) {
            continue;
        }
        let value = words.next();
        if !FIND_OPTIONS_WITH_VALUE.contains(&word) || value.is_none() {
            let allowed = [FIND_OPTIONS_WITH_VALUE, FIND_FLAGS].concat().join(" ");
            return Err(format!("`find {word}` is not allowed; use {allowed}"));
        }
    }
    Ok(())
}
