//! Finds the `${…}` in a text.

const OPENING: &str = "${";
/// No name is longer, so the search for a closing brace stops here.
const MAX_NAME_BYTES: usize = 512;

#[derive(Debug, PartialEq)]
pub(crate) enum Piece<'a> {
    Text(&'a str),
    /// A whole `${…}`.
    Placeholder(&'a str),
}

/// Splits text at its placeholders. `$${` is a literal `${`.
pub(crate) fn scan(text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let mut rest = text;
    while let Some(start) = rest.find(OPENING) {
        let (before, from_opening) = rest.split_at(start);
        let before_escape = before.strip_suffix('$');
        if before_escape.is_none()
            && let Some(placeholder) = leading_placeholder(from_opening)
        {
            pieces.extend([Piece::Text(before), Piece::Placeholder(placeholder)]);
            rest = &from_opening[placeholder.len()..];
        } else {
            // Only the `${` is passed over, since another placeholder may start right after it.
            pieces.extend([Piece::Text(before_escape.unwrap_or(before)), Piece::Text(OPENING)]);
            rest = &from_opening[OPENING.len()..];
        }
    }
    pieces.push(Piece::Text(rest));
    pieces
}

/// The whole `${…}` of a text that starts with `${`. There is none if a `{` or a line break comes before the `}`.
fn leading_placeholder(text: &str) -> Option<&str> {
    let mut name = text[OPENING.len()..].bytes().take(MAX_NAME_BYTES);
    let end = OPENING.len() + name.position(|byte| matches!(byte, b'}' | b'{' | b'\n'))?;
    if text.as_bytes()[end] == b'}' { Some(&text[..=end]) } else { None }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn joined(text: &str) -> String {
        let show = |piece| match piece {
            Piece::Text(text) => text.to_owned(),
            Piece::Placeholder(written) => format!("<{written}>"),
        };
        scan(text).into_iter().map(show).collect()
    }

    #[test]
    fn finds_placeholders_and_escapes() {
        assert_eq!(joined("a ${x.y} $${x.y} ${open ${p.q} ${"), "a <${x.y}> ${x.y} ${open <${p.q}> ${");
    }

    proptest! {
        #![proptest_config(seeded(1024))]

        #[test]
        fn scanning_loses_nothing_but_escapes(text in "[a.é${}\n]{0,24}") {
            prop_assert_eq!(joined(&text).replace(['<', '>'], ""), text.replace("$${", "${"));
        }
    }
}
