//! Finds the `${…}` in a text.

/// No name is longer, so the search for a closing brace stops here.
const MAX_PLACEHOLDER: usize = 512;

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
    while let Some(start) = rest.find("${") {
        let (before, from) = rest.split_at(start);
        let end = from[2..].bytes().take(MAX_PLACEHOLDER).position(|byte| matches!(byte, b'}' | b'{' | b'\n'));
        let length = match (before.strip_suffix('$'), end.filter(|&end| from.as_bytes()[end + 2] == b'}')) {
            (None, Some(end)) => {
                pieces.extend([Piece::Text(before), Piece::Placeholder(&from[..end + 3])]);
                end + 3
            }
            (unescaped, _) => {
                // The brace that ended the search may belong to a `${` of its own, so only `${` is passed.
                pieces.extend([Piece::Text(unescaped.unwrap_or(before)), Piece::Text("${")]);
                2
            }
        };
        rest = &from[length..];
    }
    pieces.push(Piece::Text(rest));
    pieces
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
