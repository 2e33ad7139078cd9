//! The modules that a Python source imports, found by reading its tokens. Where an import stands does not matter, so
//! those in functions and behind conditions count too.

#[derive(Debug, Default, PartialEq)]
pub(super) struct Imports {
    pub(super) modules: Vec<Import>,
    /// Whether it has more than comments and a docstring.
    pub(super) has_code: bool,
    /// Whether it mentions `sys.path`, and so may import from folders of its own choice.
    pub(super) changes_path: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Import {
    /// How many dots stand before a relative name.
    pub(super) level: usize,
    /// Its last part may be no module, but something in one. `*` there stands for any module of the package.
    pub(super) parts: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    Name(&'a str),
    Text(&'a str),
    Symbol(u8),
}

pub(super) fn imports_of(source: &str) -> Imports {
    let tokens = tokens_of(source.trim_start_matches('\u{feff}'));
    let mut imports = Imports {
        modules: Vec::new(),
        has_code: tokens.iter().any(|token| matches!(token, Token::Name(_))),
        changes_path: source.contains("sys.path"),
    };
    for (position, token) in tokens.iter().enumerate() {
        match (token, &tokens[position + 1..]) {
            (Token::Name("import"), after) => {
                let package = package_before(&tokens[..position]);
                for name in names_after(after) {
                    let mut import = package.clone();
                    import.parts.extend(name);
                    imports.modules.push(import);
                }
            }
            (Token::Name("import_module" | "__import__"), [Token::Symbol(b'('), Token::Text(name), ..]) => {
                imports.modules.extend(computed_import(name));
            }
            _ => {}
        }
    }
    imports
}

/// The `X` of `from X import`, or nothing for a plain `import`.
fn package_before(tokens: &[Token]) -> Import {
    let mut package = Import { level: 0, parts: Vec::new() };
    for token in tokens.iter().rev() {
        match token {
            Token::Name("from") => {
                package.parts.reverse();
                return package;
            }
            Token::Name(part) => {
                package.parts.push((*part).to_owned());
                package.level = 0;
            }
            Token::Symbol(b'.') => package.level += 1,
            Token::Symbol(_) | Token::Text(_) => break,
        }
    }
    Import { level: 0, parts: Vec::new() }
}

/// The dotted names that follow `import`, without their aliases.
fn names_after(tokens: &[Token]) -> Vec<Vec<String>> {
    let (mut names, mut name, mut tokens) = (Vec::new(), Vec::new(), tokens.iter());
    while let Some(token) = tokens.next() {
        match token {
            Token::Name("as") => _ = tokens.next(),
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

/// A name that is given to `import_module`. One that is completed at run time, as `f"steps.{name}"` is, may be any
/// module of its package.
fn computed_import(text: &str) -> Option<Import> {
    let name = text.trim_start_matches('.');
    let (level, mut parts) = (text.len() - name.len(), Vec::new());
    for part in name.split('.') {
        if part.is_empty() || part.contains(['{', '%']) {
            parts.push("*".to_owned());
            break;
        }
        parts.push(part.to_owned());
    }
    (level > 0 || parts != ["*"]).then_some(Import { level, parts })
}

/// A line's end is the symbol `\n`, except within the brackets of an import.
fn tokens_of(source: &str) -> Vec<Token<'_>> {
    let (bytes, mut tokens) = (source.as_bytes(), Vec::new());
    let (mut position, mut is_in_list) = (0, false);
    let is_name = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii();
    while let Some(&byte) = bytes.get(position) {
        let rest = &bytes[position..];
        position += match byte {
            b'#' => rest.iter().take_while(|&&byte| byte != b'\n').count(),
            b'\\' => 1 + rest[1..].iter().take(2).take_while(|byte| b"\r\n".contains(byte)).count(),
            b'"' | b'\'' => {
                let (text, length) = string_at(&source[position..]);
                tokens.push(Token::Text(text));
                length
            }
            _ if is_name(byte) => {
                let length = rest.iter().take_while(|&&byte| is_name(byte)).count();
                let is_string_prefix = length <= 2 && matches!(rest.get(length), Some(b'"' | b'\''));
                if !is_string_prefix {
                    tokens.push(Token::Name(&source[position..position + length]));
                }
                length
            }
            b'\n' if is_in_list => 1,
            b' ' | b'\t' | b'\r' | b'\x0c' => 1,
            _ => {
                // Only an import's own brackets are followed, so that a misread string cannot join later lines.
                if byte == b'(' && tokens.last() == Some(&Token::Name("import")) {
                    is_in_list = true;
                } else if byte == b')' {
                    is_in_list = false;
                }
                tokens.push(Token::Symbol(byte));
                1
            }
        };
    }
    tokens
}

/// The content of the string at the start of a text, and its length with its quotes.
fn string_at(text: &str) -> (&str, usize) {
    let bytes = text.as_bytes();
    let quote = if bytes.starts_with(&[bytes[0]; 3]) { &bytes[..3] } else { &bytes[..1] };
    let mut end = quote.len();
    while end < bytes.len() {
        if bytes[end..].starts_with(quote) {
            return (&text[quote.len()..end], end + quote.len());
        }
        if bytes[end] == b'\n' && quote.len() == 1 {
            return (&text[1..end], end);
        }
        end += if bytes[end] == b'\\' { 2 } else { 1 };
    }
    (&text[quote.len()..], bytes.len())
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
