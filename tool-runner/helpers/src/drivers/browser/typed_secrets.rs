//! Hides the secrets that have been typed from the vault. The runner's masks find a secret's usual spellings. This
//! also finds one that is short, or that the page has regrouped or spread over several fields.

/// A shorter secret can occur in prose by chance, so it is looked for only in fields.
const SHORTEST_IN_PROSE: usize = 6;

#[derive(Default)]
pub struct TypedSecrets(Vec<String>);

#[derive(Clone, Copy, PartialEq)]
pub enum TextKind {
    Fields,
    Prose,
}

/// The characters of `text` with their offsets, in lower case and without spaces and hyphens, which pages add for
/// display.
fn normalized(text: &str) -> impl Iterator<Item = (usize, char)> {
    let kept = text.char_indices().filter(|(_, c)| !c.is_whitespace() && *c != '-');
    kept.flat_map(|(at, c)| c.to_lowercase().map(move |lower| (at, lower)))
}

impl TypedSecrets {
    pub fn add(&mut self, value: &str) {
        let value = String::from_iter(normalized(value).map(|(_, c)| c));
        if !value.is_empty() && !self.0.contains(&value) {
            self.0.push(value);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Replaces each secret in `pieces` with `***`, reading them as one text. Returns whether there was any.
    pub fn cover<'a>(&self, kind: TextKind, pieces: impl IntoIterator<Item = &'a mut String>) -> bool {
        if self.is_empty() {
            return false;
        }
        let mut pieces = Vec::from_iter(pieces);
        // For each byte of `whole`, the piece that it came from and its offset there.
        let (mut whole, mut places) = (String::new(), Vec::new());
        for (index, piece) in pieces.iter().enumerate() {
            for (at, letter) in normalized(piece) {
                whole.push(letter);
                places.resize(whole.len(), (index, at));
            }
        }
        let mut is_covered = Vec::from_iter(pieces.iter().map(|piece| vec![false; piece.len()]));
        let sought = self
            .0
            .iter()
            .filter(|value| kind == TextKind::Fields || value.chars().count() >= SHORTEST_IN_PROSE);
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

    fn covered(value: &str, kind: TextKind, pieces: &[&str]) -> Vec<String> {
        let (mut secrets, mut pieces) =
            (TypedSecrets::default(), Vec::from_iter(pieces.iter().map(ToString::to_string)));
        secrets.add(value);
        secrets.cover(kind, &mut pieces);
        pieces
    }

    #[test]
    fn a_value_is_found_regrouped_and_spread_out() {
        assert_eq!(covered("41112222", TextKind::Prose, &["card 4111 2222."]), ["card ***."]);
        assert_eq!(covered("Größe-İ1", TextKind::Prose, &["é GRÖßE İ1é"]), ["é ***é"]);
        assert_eq!(
            covered("123456", TextKind::Fields, &["a", "1", "", "23", "456", "7"]),
            ["a", "***", "", "***", "***", "7"]
        );
        assert_eq!(covered("123456", TextKind::Fields, &["12345", "7"]), ["12345", "7"]);
    }

    #[test]
    fn a_short_one_is_looked_for_only_in_fields() {
        assert_eq!(covered("737", TextKind::Fields, &["737"]), ["***"]);
        assert_eq!(covered("737", TextKind::Prose, &["Boeing 737"]), ["Boeing 737"]);
    }
}
