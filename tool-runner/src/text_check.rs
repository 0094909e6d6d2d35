//! Detects whether a stream is text or binary.

#[derive(Default)]
pub struct TextCheck {
    /// The bytes of a character that the last chunk left incomplete.
    cut: Vec<u8>,
    is_binary: bool,
}

impl TextCheck {
    pub fn push(&mut self, mut bytes: &[u8]) {
        self.is_binary = self.is_binary || memchr::memchr(0, bytes).is_some();
        while !self.is_binary && !bytes.is_empty() {
            let mut joined = std::mem::take(&mut self.cut);
            let part = if joined.is_empty() {
                std::mem::take(&mut bytes)
            } else {
                joined.extend(bytes.split_off_first());
                &joined
            };
            match str::from_utf8(part) {
                Err(error) if error.error_len().is_none() => self.cut = part[error.valid_up_to()..].to_vec(),
                checked => self.is_binary = checked.is_err(),
            }
        }
    }

    /// Whether everything so far is UTF-8 without a NUL.
    pub fn is_text(&self) -> bool {
        !self.is_binary
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_does_not_depend_on_how_the_stream_is_split() {
        for (bytes, is_text) in
            [("aé€😀z".as_bytes(), true), (b"a\0z", false), (b"a\xe2\x82z", false), (b"\xff", false)]
        {
            for size in 1..=bytes.len() {
                let mut check = TextCheck::default();
                bytes.chunks(size).for_each(|piece| check.push(piece));
                assert_eq!(check.is_text(), is_text, "{bytes:?} in pieces of {size}");
            }
        }
    }
}
