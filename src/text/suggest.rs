//! Suggests corrections for a mistyped name.

const MAX_SUGGESTIONS: usize = 5;
const MIN_SIMILARITY: f64 = 0.65;
/// The edit distance is quadratic, and nothing longer is a typo.
const MAX_NAME_LENGTH: usize = 200;

/// Returns the similar candidates, most similar first. `name` also matches the last part of a dotted or qualified one.
pub fn suggest<'names>(name: &str, candidates: &'names [impl AsRef<str>]) -> Vec<&'names str> {
    if name.len() > MAX_NAME_LENGTH {
        return Vec::new();
    }
    let similarity = |other: &str| {
        let lengths_differ = name.len().abs_diff(other.len()) > name.len().max(other.len()) / 2;
        if lengths_differ { 0.0 } else { strsim::normalized_damerau_levenshtein(name, other) }
    };
    let mut scored: Vec<(f64, &str)> = (candidates.iter().map(AsRef::as_ref))
        .map(|candidate| {
            let last = candidate.rsplit_once(['.', '/']).map_or(0.0, |(_, last)| similarity(last));
            (similarity(candidate).max(last * 0.99), candidate)
        })
        .filter(|(score, _)| *score >= MIN_SIMILARITY)
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    scored.dedup();
    // Beside a close match, a distant one is noise.
    let best_score = scored.first().map_or(0.0, |(score, _)| *score);
    let best_matches = scored.into_iter().take_while(|(score, _)| *score >= best_score - 0.1);
    best_matches.take(MAX_SUGGESTIONS).map(|(_, candidate)| candidate).collect()
}
