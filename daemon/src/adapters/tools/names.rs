//! The names under which a model knows its tools.
//!
//! All providers take up to 64 letters, digits, `_` and `-`, with a letter or `_` first. Each tool claims its own name
//! in that form. Where claims meet, the tool whose name had to change least gets it, if there is one such, and the
//! others get a hash at their end. Saved conversations hold these names, so they must not depend on the tools' order.

use std::collections::{HashMap, HashSet};

use crate::model::{Json, sha256_hex};

const MAX_NAME: usize = 64;
const HASH_LEN: usize = 8;

/// Which tool is meant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct ToolId<'a> {
    /// The MCP server that has it.
    pub(super) server: Option<&'a str>,
    pub(super) name: &'a str,
}

struct Claim {
    name: String,
    strength: Strength,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    /// The name needed a `_` before it.
    Prefixed,
    /// It was cut, or characters in it were replaced.
    Altered,
    /// It is a server's name and its tool's, as they are.
    Joined,
    /// It is just what the author wrote.
    Written,
}

/// A name for each tool, in the same order. The tools must differ.
pub(super) fn names_for_model(tools: &[ToolId]) -> Vec<String> {
    let claims = Vec::from_iter(tools.iter().map(ToolId::claim));
    let mut rivals: HashMap<&str, Vec<Strength>> = HashMap::new();
    for claim in &claims {
        rivals.entry(&claim.name).or_default().push(claim.strength);
    }
    for strengths in rivals.values_mut() {
        strengths.sort();
    }
    let has_won = |claim: &Claim| match rivals[claim.name.as_str()].as_slice() {
        [.., second, _] => claim.strength > *second,
        [] | [_] => true,
    };

    let mut names = Vec::from_iter(claims.iter().map(|claim| claim.name.clone()));
    let mut taken: HashSet<String> = names.iter().cloned().collect();
    let mut losers = Vec::from_iter((0..tools.len()).filter(|&index| !has_won(&claims[index])));
    losers.sort_by_key(|&index| tools[index]);
    for index in losers {
        let mut salt = 0;
        while !taken.insert(names[index].clone()) {
            names[index] = tools[index].hashed(&claims[index].name, salt);
            salt += 1;
        }
    }
    names
}

impl ToolId<'_> {
    fn claim(&self) -> Claim {
        let (whole, strength) = match self.server {
            Some(server) => (format!("{server}__{}", self.name), Strength::Joined),
            None => (self.name.to_owned(), Strength::Written),
        };
        let allowed = |sign: char| if sign.is_ascii_alphanumeric() || sign == '-' { sign } else { '_' };
        let mut name: String = whole.chars().map(allowed).take(MAX_NAME).collect();
        if !name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') {
            name.insert(0, '_');
            name.truncate(MAX_NAME);
            return Claim { name, strength: Strength::Prefixed };
        }
        // Saved conversations know this tool by the other name.
        if name == "web_search" {
            name = "search_web".to_owned();
        }
        let strength = if name == whole { strength } else { Strength::Altered };
        Claim { name, strength }
    }

    fn hashed(&self, claimed: &str, salt: usize) -> String {
        let hash = sha256_hex(Json::of(&(self.server, self.name, salt)).raw().as_bytes());
        let start = &claimed[..claimed.len().min(MAX_NAME - HASH_LEN - 1)];
        format!("{start}_{}", &hash[..HASH_LEN])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{seeded, soup};

    /// A tool of a server is written `server/tool`.
    fn names_of(tools: &[&str]) -> Vec<String> {
        let ids = tools.iter().map(|tool| match tool.split_once('/') {
            Some((server, name)) => ToolId { server: Some(server), name },
            None => ToolId { server: None, name: tool },
        });
        names_for_model(&Vec::from_iter(ids))
    }

    #[test]
    fn a_name_without_a_rival_has_no_hash() {
        let long = format!("s/{}", "x".repeat(80));
        let names = names_of(&["calculator", "web_search", "s/web_search", "s/a.b-c", "s/天气", "1pass/get", &long]);
        assert_eq!(names[..6], ["calculator", "search_web", "s__web_search", "s__a_b-c", "s____", "_1pass__get"]);
        assert_eq!(names[6], format!("s__{}", "x".repeat(61)));
    }

    /// Saved conversations hold the hashes too.
    #[test]
    fn rivals_get_hashes_but_for_the_least_changed() {
        let tools = ["s/a.b", "s/a_b", "s/天气", "s/股票", "a/b__c", "a__b/c", "x__y", "x/y", "1/z", "_1/z"];
        let expected = "s__a_b_3f9e87fa s__a_b s_____fb81d920 s_____26b0d996 a__b__c_0811453e a__b__c_310864aa \
            x__y x__y_a33e5243 _1__z_226002db _1__z";
        assert_eq!(names_of(&tools).join(" "), expected);
    }

    #[test]
    fn a_tool_that_is_named_like_a_hash_keeps_its_name() {
        let hashed = names_of(&["s/a.b", "s/a_b"]).remove(0);
        let names = names_of(&["s/a.b", "s/a_b", &hashed]);
        assert!(names[0] != hashed && names[2] == hashed, "{names:?}");
    }

    const PIECES: &[&str] =
        &["a", "_", "__", ".", "/", "1", "-", "é", "web_search", "a_name_of_thirty_two_characters_"];

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn names_are_valid_distinct_and_the_same_in_any_order(tools in prop::collection::btree_set(soup(PIECES), 0..30)) {
            let mut tools = Vec::from_iter(tools.iter().map(String::as_str));
            let mut names = names_of(&tools);
            let valid = fancy_regex::Regex::new(r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$").unwrap();
            prop_assert!(names.iter().all(|name| valid.is_match(name).unwrap()));
            prop_assert_eq!(HashSet::<_>::from_iter(&names).len(), names.len());
            tools.reverse();
            names.reverse();
            prop_assert_eq!(names_of(&tools), names);
        }
    }
}
