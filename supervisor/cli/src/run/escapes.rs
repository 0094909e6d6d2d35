//! Drops the escape sequences that act outside a terminal's window: on the clipboard, files, the desktop or a printer.
//!
//! The output is parsed and written anew, so the terminal sees no sequence that this parser has read differently.

use vte::{Params, Parser, Perform};

const ESC: u8 = 0x1b;
const BEL: u8 = 0x07;
/// The terminal would type its answerback text.
const ENQ: u8 = 0x05;
const STRING_END: &[u8] = b"\x1b\\";
/// A longer sequence is dropped, unless it is a picture.
const SEQUENCE_BYTES: usize = 4096;
/// Titles, colours, links, the pointer's shape, and the marks around a prompt.
const OSC_KEPT: &[u16] = &[0, 1, 2, 4, 8, 10, 11, 12, 17, 19, 22, 104, 110, 111, 112, 133];
/// Reports of the window's size, and saving and restoring its title.
const WINDOW_OPERATIONS_KEPT: &[u16] = &[14, 16, 18, 22, 23];

pub struct EscapeFilter {
    parser: Parser<SEQUENCE_BYTES>,
    writer: Writer,
}

#[derive(Default)]
struct Writer {
    shown: Vec<u8>,
    /// The printable bytes since the last ESC. The parser's numbers do not tell 0 from none, and terminals do.
    sequence: Vec<u8>,
    is_in_picture: bool,
}

impl Default for EscapeFilter {
    fn default() -> Self {
        Self { parser: Parser::new_with_size(), writer: Writer::default() }
    }
}

impl EscapeFilter {
    /// Gives what may be shown. A sequence that is not complete yet follows with a later piece.
    pub fn push(&mut self, bytes: &[u8]) -> &[u8] {
        self.writer.shown.clear();
        for byte in bytes {
            if (b' '..=b'~').contains(byte) && self.writer.sequence.len() < SEQUENCE_BYTES {
                self.writer.sequence.push(*byte);
            }
            self.parser.advance(&mut self.writer, &[*byte]);
            if *byte == ESC {
                self.writer.sequence.clear();
            }
        }
        &self.writer.shown
    }
}

impl Writer {
    fn keep_sequence_if(&mut self, is_kept: bool) {
        if is_kept && self.sequence.len() < SEQUENCE_BYTES {
            self.shown.push(ESC);
            self.shown.extend(&self.sequence);
        }
    }
}

impl Perform for Writer {
    fn print(&mut self, character: char) {
        // Terminals take the controls from U+0080 on as the starts of sequences.
        if !character.is_control() {
            self.shown.extend(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }

    fn execute(&mut self, byte: u8) {
        self.shown.extend((byte.is_ascii() && byte != ENQ).then_some(byte));
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], ignore: bool, byte: u8) {
        // Outside UTF-8, a byte of an ordinary character could start a sequence. `ESC k` starts a title in tmux.
        let is_dropped = matches!((intermediates, byte), ([b'%' | b' ', ..], _) | ([], b'\\' | b'k'));
        self.keep_sequence_if(!ignore && !is_dropped);
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], ignore: bool, action: char) {
        let first = params.iter().flatten().next().copied().unwrap_or_default();
        let is_kept = match (intermediates, action) {
            ([], 't') => WINDOW_OPERATIONS_KEPT.contains(&first),
            (_, 'i') => false,
            _ => true,
        };
        self.keep_sequence_if(is_kept && !ignore);
    }

    fn osc_dispatch(&mut self, params: &[&[u8]], bell_terminated: bool) {
        let number = params.first().and_then(|number| str::from_utf8(number).ok()?.parse().ok());
        let is_progress = matches!(params, [b"9", b"4", _, ..]);
        let text = params.join(&b';');
        if (is_progress || number.is_some_and(|number| OSC_KEPT.contains(&number)))
            && text.len() < SEQUENCE_BYTES
        {
            self.shown.extend([ESC, b']']);
            String::from_utf8_lossy(&text).chars().for_each(|character| self.print(character));
            self.shown.extend(if bell_terminated { &[BEL] } else { STRING_END });
        }
    }

    fn hook(&mut self, _: &Params, intermediates: &[u8], ignore: bool, action: char) {
        // A sixel picture.
        self.is_in_picture =
            !ignore && intermediates.is_empty() && action == 'q' && self.sequence.len() < SEQUENCE_BYTES;
        self.keep_sequence_if(self.is_in_picture);
    }

    fn put(&mut self, byte: u8) {
        self.shown.extend((self.is_in_picture && byte.is_ascii_graphic()).then_some(byte));
    }

    fn unhook(&mut self) {
        if std::mem::take(&mut self.is_in_picture) {
            self.shown.extend(STRING_END);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The same in one piece and byte by byte.
    fn shown(bytes: &[u8]) -> String {
        let (whole, mut filter) = (EscapeFilter::default().push(bytes).to_vec(), EscapeFilter::default());
        assert_eq!(whole, Vec::from_iter(bytes.chunks(1).flat_map(|byte| filter.push(byte).to_vec())));
        String::from_utf8(whole).unwrap()
    }

    #[test]
    fn what_draws_in_the_window_passes_unchanged() {
        for text in [
            "naïve 日本語 🦀\t\r\n\x07\x08",
            "\x1b[?1049h\x1b[;5H\x1b[m\x1b[0m\x1b[38:2::1:2:3m\x1b[?u\x1b[2 q\x1b[6n\x1b[22;0t\x1b7\x1b(0\x1bM",
            "\x1b]0;títle\x07\x1b]8;;https://a.test/?b;c\x1b\\link\x1b]8;;\x1b\\\x1b]11;?\x07\x1b]9;4;1;50\x07",
            "\x1bP0;1q#0;2;0;0;0~~-\x1b\\",
        ] {
            assert_eq!(shown(text.as_bytes()), text);
        }
    }

    #[test]
    fn what_acts_outside_it_is_dropped_in_any_spelling() {
        let long = format!("\x1b]52;c;{}\x07", "QUFB".repeat(SEQUENCE_BYTES));
        for text in [
            "\x1b]52;c;aGk=\x07",
            "\x1b]052;c;?\x1b\\",
            "\x1b\0]5\n2;c;aGk=\x07",
            "\x1bPtmux;\x1b\x1b]52;c;aGk=\x07\x1b\\",
            "\x1b]1337;File=name=YQ==:aGk=\x07",
            "\x1b]9;hello\x07\x1b]777;notify;a;b\x07\x1b]7;file://a.test/\x07",
            "\x1b_Gt=f;L2V0Yw==\x1b\\\x1bP@kitty-cmd{}\x1b\\",
            "\x1b[21t\x1b[3;0;0t\x1b[5i\x1b%@\x05",
            &long,
        ] {
            assert_eq!(shown(format!("a{text}b").as_bytes()).replace('\0', ""), "ab", "{text:?}");
        }
        assert_eq!(shown("\u{9d}52;c;aGk=\u{9c}".as_bytes()), "52;c;aGk=");
        assert_eq!(shown(b"\x9d52;c;aGk=\x9c"), "52;c;aGk=");
        assert_eq!(shown("\x1b]0;a\u{9c}\u{9d}52;c;aGk=\x07".as_bytes()), "\x1b]0;a52;c;aGk=\x07");
    }
}
