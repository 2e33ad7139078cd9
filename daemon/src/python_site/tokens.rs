//! Cuts Python source into tokens, well enough to find its imports. Any text can be cut, even if it is no Python.

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Token<'a> {
    /// A name, a keyword or a number.
    Name(&'a str),
    /// The content of a string, with its escapes as they are written.
    Text(&'a str),
    /// A line's end is the symbol `\n`, except within the brackets of an import.
    Symbol(u8),
}

struct StringLiteral<'a> {
    content: &'a str,
    length_with_quotes: usize,
}

pub(super) fn tokens_of(source: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut position = 0;
    let mut is_in_import_brackets = false;
    while let Some(&byte) = source.as_bytes().get(position) {
        let rest = &source.as_bytes()[position..];
        let length = match byte {
            b'#' => length_of_run(rest, |byte| byte != b'\n'),
            // A backslash joins two lines, so the line break after it is skipped too.
            b'\\' => 1 + rest[1..].iter().take(2).take_while(|byte| b"\r\n".contains(byte)).count(),
            b'"' | b'\'' => {
                let literal = string_at_start_of(&source[position..]);
                tokens.push(Token::Text(literal.content));
                literal.length_with_quotes
            }
            _ if is_in_name(byte) => {
                let length = length_of_run(rest, is_in_name);
                let is_string_prefix = length <= 2 && matches!(rest.get(length), Some(b'"' | b'\''));
                if !is_string_prefix {
                    tokens.push(Token::Name(&source[position..position + length]));
                }
                length
            }
            b'\n' if is_in_import_brackets => 1,
            b' ' | b'\t' | b'\r' | b'\x0c' => 1,
            _ => {
                // Only an import's own brackets are followed, so that a misread string cannot join later lines.
                if byte == b'(' && tokens.last() == Some(&Token::Name("import")) {
                    is_in_import_brackets = true;
                } else if byte == b')' {
                    is_in_import_brackets = false;
                }
                tokens.push(Token::Symbol(byte));
                1
            }
        };
        position += length;
    }
    tokens
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

fn length_of_run(bytes: &[u8], belongs: impl Fn(u8) -> bool) -> usize {
    bytes.iter().take_while(|&&byte| belongs(byte)).count()
}

/// A string that is never closed ends with its line, or with the text if it has triple quotes.
fn string_at_start_of(text: &str) -> StringLiteral<'_> {
    let bytes = text.as_bytes();
    let has_triple_quotes = bytes.starts_with(&[bytes[0]; 3]);
    let quote = if has_triple_quotes { &bytes[..3] } else { &bytes[..1] };
    let start = quote.len();
    let mut end = start;
    while end < bytes.len() {
        if bytes[end..].starts_with(quote) {
            return StringLiteral { content: &text[start..end], length_with_quotes: end + quote.len() };
        }
        if bytes[end] == b'\n' && !has_triple_quotes {
            return StringLiteral { content: &text[start..end], length_with_quotes: end };
        }
        end += if bytes[end] == b'\\' { 2 } else { 1 };
    }
    StringLiteral { content: &text[start..], length_with_quotes: bytes.len() }
}
