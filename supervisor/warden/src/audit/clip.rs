//! The head and the tail of a stream, in bounded memory.

use habitat_api::limits::OUTPUT_RETURNED_CHARS;

/// Enough for the most characters that are returned, whatever their width.
const KEPT_BYTES: usize = 4 * OUTPUT_RETURNED_CHARS;
/// Room for the note on what was dropped.
const NOTE_CHARS: usize = 60;

#[derive(Default)]
pub struct Clip {
    head: String,
    /// The text after the head. Its start is dropped as it grows.
    tail: String,
    characters: usize,
}

impl Clip {
    pub fn push(&mut self, text: &str) {
        self.characters += text.chars().count();
        let room = if self.tail.is_empty() { KEPT_BYTES - self.head.len() } else { 0 };
        let (head, tail) = text.split_at(text.floor_char_boundary(room));
        self.head.push_str(head);
        self.tail.push_str(tail);
        if self.tail.len() > 2 * KEPT_BYTES {
            self.tail.drain(..self.tail.floor_char_boundary(self.tail.len() - KEPT_BYTES));
        }
    }

    fn into_text(self, most: usize) -> String {
        let kept = self.head + &self.tail;
        if self.characters <= most {
            return kept;
        }
        let half = (most - NOTE_CHARS) / 2;
        let head_end = kept.char_indices().nth(half).map_or(0, |(at, _)| at);
        let tail_start = kept.char_indices().nth_back(half - 1).map_or(0, |(at, _)| at);
        format!(
            "{}\n[... {} characters dropped ...]\n{}",
            &kept[..head_end],
            self.characters - 2 * half,
            &kept[tail_start..]
        )
    }
}

/// What is returned of stdout and stderr.
pub struct Returned {
    pub stdout: String,
    pub stderr: String,
    pub is_truncated: bool,
}

impl Returned {
    /// The two streams share the limit, and each gets at least half.
    pub fn of([stdout, stderr]: [Clip; 2]) -> Self {
        let left_by = |other: &Clip| OUTPUT_RETURNED_CHARS - other.characters.min(OUTPUT_RETURNED_CHARS / 2);
        let (for_stdout, for_stderr) = (left_by(&stderr), left_by(&stdout));
        Self {
            is_truncated: stdout.characters > for_stdout || stderr.characters > for_stderr,
            stdout: stdout.into_text(for_stdout),
            stderr: stderr.into_text(for_stderr),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn text_within_the_limit_is_whole_and_longer_text_keeps_its_ends_and_an_exact_count() {
        let mut random = StdRng::seed_from_u64(1);
        for length in [0, OUTPUT_RETURNED_CHARS, OUTPUT_RETURNED_CHARS + 1, 100_000, 700_000] {
            let text: Vec<char> =
                (0..length).map(|_| ['a', 'é', '逸', '🙂'][random.random_range(0..4)]).collect();
            let mut clip = Clip::default();
            text.chunks(random.random_range(1..30_000))
                .for_each(|chunk| clip.push(&String::from_iter(chunk)));
            assert!(clip.head.len() + clip.tail.len() <= 3 * KEPT_BYTES);
            let (returned, text) = (Returned::of([clip, Clip::default()]), String::from_iter(text));
            assert!(returned.stdout.chars().count() <= OUTPUT_RETURNED_CHARS);
            assert_eq!(returned.is_truncated, length > OUTPUT_RETURNED_CHARS);
            match returned.stdout.split('\n').collect::<Vec<_>>()[..] {
                [whole] => assert!(whole == text),
                [head, note, tail] => {
                    assert!(text.starts_with(head) && text.ends_with(tail));
                    let dropped = length - head.chars().count() - tail.chars().count();
                    assert_eq!(note, format!("[... {dropped} characters dropped ...]"));
                }
                _ => panic!("more than one note"),
            }
        }
    }

    #[test]
    fn a_flood_on_one_stream_leaves_the_other_whole() {
        let mut clips = [Clip::default(), Clip::default()];
        clips[0].push(&"x".repeat(1 << 20));
        clips[1].push("error: the one line that matters");
        let returned = Returned::of(clips);
        assert_eq!(returned.stderr, "error: the one line that matters");
        assert!(returned.stdout.len() + returned.stderr.len() <= OUTPUT_RETURNED_CHARS);
    }
}
