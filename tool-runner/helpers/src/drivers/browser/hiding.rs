//! The values that have been typed from the vault, and where a page shows them. The runner's masks find a value's
//! usual spellings. This finds one that is short, or that the page has regrouped or spread over several boxes.

/// A shorter one turns up in prose by chance, so it is looked for only in fields.
const SHORTEST_IN_PROSE: usize = 6;

#[derive(Default)]
pub struct Hidden(Vec<String>);

#[derive(Clone, Copy, PartialEq)]
pub enum Among {
    Fields,
    Prose,
}

/// Without what a page adds or changes to make a value readable, each with its place.
fn essence(text: &str) -> impl Iterator<Item = (usize, char)> {
    let kept = text.char_indices().filter(|(_, c)| !c.is_whitespace() && *c != '-');
    kept.flat_map(|(at, c)| c.to_lowercase().map(move |lower| (at, lower)))
}

impl Hidden {
    pub fn add(&mut self, value: &str) {
        let value = String::from_iter(essence(value).map(|(_, c)| c));
        if !value.is_empty() && !self.0.contains(&value) {
            self.0.push(value);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Puts `***` over each value in `pieces`, which are read as one text. Says whether there was any.
    pub fn cover<'a>(&self, among: Among, pieces: impl IntoIterator<Item = &'a mut String>) -> bool {
        if self.is_empty() {
            return false;
        }
        let mut pieces = Vec::from_iter(pieces);
        // For each byte of `whole`, its piece and its place there.
        let (mut whole, mut places) = (String::new(), Vec::new());
        for (index, piece) in pieces.iter().enumerate() {
            for (at, letter) in essence(piece) {
                whole.push(letter);
                places.resize(whole.len(), (index, at));
            }
        }
        let mut is_covered = Vec::from_iter(pieces.iter().map(|piece| vec![false; piece.len()]));
        let sought = self
            .0
            .iter()
            .filter(|value| among == Among::Fields || value.chars().count() >= SHORTEST_IN_PROSE);
        let mut has_any = false;
        for (start, value) in sought.flat_map(|value| whole.match_indices(value)) {
            has_any = true;
            for run in places[start..start + value.len()].chunk_by(|a, b| a.0 == b.0) {
                is_covered[run[0].0][run[0].1..=run[run.len() - 1].1].fill(true);
            }
        }
        for (piece, is_covered) in pieces.iter_mut().zip(is_covered).filter(|(_, all)| all.contains(&true)) {
            let (mut shown, mut was_covered) = (String::new(), false);
            for (at, letter) in piece.char_indices() {
                match (is_covered[at], was_covered) {
                    (false, _) => shown.push(letter),
                    (true, false) => shown += "***",
                    (true, true) => {}
                }
                was_covered = is_covered[at];
            }
            **piece = shown;
        }
        has_any
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covered(value: &str, among: Among, pieces: &[&str]) -> Vec<String> {
        let (mut hidden, mut pieces) =
            (Hidden::default(), Vec::from_iter(pieces.iter().map(ToString::to_string)));
        hidden.add(value);
        hidden.cover(among, &mut pieces);
        pieces
    }

    #[test]
    fn a_value_is_found_regrouped_and_spread_out() {
        assert_eq!(covered("41112222", Among::Prose, &["card 4111 2222."]), ["card ***."]);
        assert_eq!(covered("Größe-İ1", Among::Prose, &["é GRÖßE İ1é"]), ["é ***é"]);
        assert_eq!(
            covered("123456", Among::Fields, &["a", "1", "", "23", "456", "7"]),
            ["a", "***", "", "***", "***", "7"]
        );
        assert_eq!(covered("123456", Among::Fields, &["12345", "7"]), ["12345", "7"]);
    }

    #[test]
    fn a_short_one_is_looked_for_only_in_fields() {
        assert_eq!(covered("737", Among::Fields, &["737"]), ["***"]);
        assert_eq!(covered("737", Among::Prose, &["Boeing 737"]), ["Boeing 737"]);
    }
}
