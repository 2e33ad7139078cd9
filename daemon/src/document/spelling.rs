//! Guesses which name someone meant to write.

/// The share of letter pairs that two names must have in common for one to be worth offering in place of the other.
const MIN_SIMILARITY: f64 = 0.5;

/// The name that `written` is probably a typo of. Case, `_`, `-` and spaces do not count as differences.
pub(crate) fn nearest<'a>(written: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let written = normalized(written);
    let max_edits = if written.len() <= 5 { 1 } else { 2 };
    let mut nearest = None;
    let mut fewest_edits = max_edits + 1;
    for name in names {
        let candidate = normalized(name);
        if candidate.len().abs_diff(written.len()) > max_edits {
            continue;
        }
        let edits = strsim::osa_distance(&written, &candidate);
        if edits < fewest_edits {
            nearest = Some(name);
            fewest_edits = edits;
        }
    }
    nearest
}

/// The name that is most like `written`, if any is alike enough. Unlike `nearest`, this finds more than typos.
pub(super) fn most_similar<'a>(written: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let similarity = |name: &str| strsim::sorensen_dice(written, name);
    let best = names.max_by(|one, other| similarity(one).total_cmp(&similarity(other)))?;
    if similarity(best) >= MIN_SIMILARITY { Some(best) } else { None }
}

fn normalized(name: &str) -> String {
    name.to_lowercase().replace(['_', '-', ' '], "")
}
