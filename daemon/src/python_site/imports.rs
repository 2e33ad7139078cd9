//! The modules that a Python source imports, found by reading its tokens. Where an import stands does not matter, so
//! those in functions and behind conditions count too.

use super::tokens::{Token, tokens_of};

#[derive(Debug, Default, PartialEq)]
pub(super) struct Imports {
    pub(super) modules: Vec<Import>,
    /// Whether the source has more than comments and a docstring.
    pub(super) has_code: bool,
    /// Whether the source mentions `sys.path`, and so may import from folders of its own choice.
    pub(super) changes_path: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Import {
    /// How many dots stand before a relative name.
    pub(super) level: usize,
    /// The parts of the dotted name. The last may be no module but something in one, or `*` for any module of the
    /// package.
    pub(super) parts: Vec<String>,
}

pub(super) fn imports_of(source: &str) -> Imports {
    let tokens = tokens_of(source.trim_start_matches('\u{feff}'));
    let mut modules = Vec::new();
    for (position, &token) in tokens.iter().enumerate() {
        let after = &tokens[position + 1..];
        if token == Token::Name("import") {
            let package = package_before(&tokens[..position]).unwrap_or_default();
            for name in names_after(after) {
                let mut import = package.clone();
                import.parts.extend(name);
                modules.push(import);
            }
        } else if let Token::Name("import_module" | "__import__") = token
            && let [Token::Symbol(b'('), Token::Text(name), ..] = after
            && let Some(import) = computed_import(name)
        {
            modules.push(import);
        }
    }
    Imports {
        modules,
        has_code: tokens.iter().any(|token| matches!(token, Token::Name(_))),
        changes_path: source.contains("sys.path"),
    }
}

/// The `X` of `from X import`, read backwards from `import`. A plain `import` has none.
fn package_before(tokens: &[Token]) -> Option<Import> {
    let mut package = Import::default();
    for token in tokens.iter().rev() {
        match token {
            Token::Name("from") => {
                package.parts.reverse();
                return Some(package);
            }
            Token::Name(part) => {
                package.parts.push((*part).to_owned());
                // The dots that were counted stood between two parts.
                package.level = 0;
            }
            Token::Symbol(b'.') => package.level += 1,
            Token::Symbol(_) | Token::Text(_) => break,
        }
    }
    None
}

/// The dotted names that follow `import`, without their aliases.
fn names_after(tokens: &[Token]) -> Vec<Vec<String>> {
    let mut names = Vec::new();
    let mut name = Vec::new();
    let mut tokens = tokens.iter();
    while let Some(token) = tokens.next() {
        match token {
            Token::Name("as") => {
                let _alias = tokens.next();
            }
            Token::Name(part) => name.push((*part).to_owned()),
            Token::Symbol(b'*') => name.push("*".to_owned()),
            Token::Symbol(b',') => names.push(std::mem::take(&mut name)),
            Token::Symbol(b'.' | b'(') => {}
            Token::Symbol(_) | Token::Text(_) => break,
        }
    }
    names.push(name);
    names.retain(|name| !name.is_empty());
    names
}

/// Reads a name that is given to `import_module`. A name that is completed at run time, as `f"steps.{name}"` is, may be
/// any module of its package.
fn computed_import(text: &str) -> Option<Import> {
    let name = text.trim_start_matches('.');
    let level = text.len() - name.len();
    let mut parts = Vec::new();
    for part in name.split('.') {
        let is_completed_at_run_time = part.is_empty() || part.contains(['{', '%']);
        if is_completed_at_run_time {
            parts.push("*".to_owned());
            break;
        }
        parts.push(part.to_owned());
    }
    let could_be_any_module = level == 0 && parts == ["*"];
    if could_be_any_module { None } else { Some(Import { level, parts }) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{seeded, soup};

    fn names_in(source: &str) -> Vec<String> {
        imports_of(source).modules.iter().map(|import| ".".repeat(import.level) + &import.parts.join(".")).collect()
    }

    #[test]
    fn every_form_of_import_is_found() {
        let source = "import a.b as c, d\r
from e.f import (g as h,  # import no
    i,
)
from . import j; from ..k.l import *
def run():
    if x: import m
    from n \\
        import o
    raise X from y
    import p
    importlib.import_module('q.r'), import_module(f'steps.{name}'), import_module(name), import_module('.s', __package__)";
        let expected = ["a.b", "d", "e.f.g", "e.f.i", ".j", "..k.l.*", "m", "n.o", "p", "q.r", "steps.*", ".s"];
        assert_eq!(names_in(source), expected);
    }

    #[test]
    fn strings_and_comments_import_nothing() {
        let source = "r'''It's\nimport a\n'''\n# import b\n\"import \\\" c\"\n";
        assert_eq!(imports_of(source), Imports::default());
        assert_eq!(names_in("x = f\"{y[\"(\"]}\"\nimport d\nimport e"), ["d", "e"]);
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn fuzz_imports(source in soup(&["import ", "from ", "é", "\\", "'", "'''", "(", ")", ".", "\n", "#", "import_module("])) {
            prop_assert!(imports_of(&source).modules.iter().all(|import| !import.parts.is_empty()));
        }
    }
}
