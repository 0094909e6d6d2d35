use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::json;

use super::*;

fn masks(values: &[&str]) -> Masks {
    Masks::new(values.iter().map(|value| value.as_bytes())).unwrap()
}

fn streamed<'a>(masks: &Masks, pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let (mut masker, mut masked) = (masks.stream(), Vec::new());
    pieces.into_iter().for_each(|piece| masker.push(piece, &mut masked));
    masker.finish(&mut masked);
    masked
}

#[track_caller]
fn assert_every_split(masks: &Masks, text: impl AsRef<[u8]>, expected: impl AsRef<[u8]>) {
    let (text, expected) = (text.as_ref(), expected.as_ref().escape_ascii().to_string());
    for split in 0..=text.len() {
        let masked = streamed(masks, [&text[..split], &text[split..]]);
        assert_eq!(masked.escape_ascii().to_string(), expected, "split at {split}");
    }
    assert_eq!(streamed(masks, text.chunks(1)).escape_ascii().to_string(), expected);
}

#[test]
fn escaped_spellings_are_masked() {
    let masks = masks(&["p@ss w/\"é<*~😀"]);
    for spelling in [
        "p@ss w/\"é<*~😀",
        "p%40ss%20w%2F%22%C3%A9%3C%2A~%F0%9F%98%80",
        "p%40ss%20w%2f%22%c3%a9%3c%2a~%f0%9f%98%80",
        "p%40ss%20w/%22%C3%A9%3C%2A~%F0%9F%98%80",
        "p%40ss%20w%2F%22%C3%A9%3C*~%F0%9F%98%80",
        "p%40ss+w%2F%22%C3%A9%3C*%7E%F0%9F%98%80",
        r#"p@ss w/\"é<*~😀"#,
        r#"p@ss w/\"\u00e9<*~\ud83d\ude00"#,
        r#"p@ss w\/\"\u00e9<*~\ud83d\ude00"#,
        r#"p@ss w/\"é\u003c*~😀"#,
        "7040737320772f22c3a93c2a7ef09f9880",
        "7040737320772F22C3A93C2A7EF09F9880",
    ] {
        assert_every_split(&masks, format!("[{spelling}] p@ss"), "[***] p@ss");
    }
}

#[test]
fn base64_is_masked_at_every_alignment() {
    let mut random = StdRng::seed_from_u64(1);
    for length in 12..40 {
        let value: Vec<u8> = (0..length).map(|_| random.random()).collect();
        let masks = Masks::new([&value[..]]).unwrap();
        for user in ["", "a:", "ab:", "abc:"] {
            for alphabet in [&STANDARD, &URL_SAFE_NO_PAD] {
                let encoded = alphabet.encode([user.as_bytes(), &value].concat());
                let before = &encoded[..(user.len() * 8).div_ceil(6)];
                assert_every_split(&masks, &encoded, format!("{before}***"));
                let inside = alphabet.encode([user.as_bytes(), &value, b"\n"].concat());
                assert!(masks.mask_text(&inside).len() <= before.len() + MASK.len() + 5);
            }
        }
    }
}

#[test]
fn wrapped_base64_is_masked() {
    let value = "0123456789abcdefghijklmnopqrstuvwxyz".repeat(2);
    let encoded = STANDARD.encode(&value);
    for line_end in ["\n", "\r\n"] {
        assert_every_split(&masks(&[&value]), [&encoded[..76], line_end, &encoded[76..]].concat(), "***");
    }
}

#[test]
fn long_lines_are_masked_alone_but_not_boilerplate() {
    let key = "-----BEGIN PRIVATE KEY-----\nMC4CAQAwBQYDK2VwBCIEIHl0\nshort\n-----END PRIVATE KEY-----\n";
    let masks = masks(&[key]);
    assert_every_split(&masks, key, "***");
    assert_every_split(&masks, key.replace('\n', "\r\n"), "***");
    assert_every_split(&masks, key.trim_end(), "***");
    assert_every_split(&masks, "2|MC4CAQAwBQYDK2VwBCIEIHl0\n3|short\n", "2|***\n3|short\n");
    assert_every_split(&masks, "-----BEGIN PRIVATE KEY-----\nx", "-----BEGIN PRIVATE KEY-----\nx");
}

#[test]
fn six_characters_are_the_least_that_is_masked() {
    assert!(masks(&["", "12345", "ééééé"]).is_empty());
    assert_eq!(masks(&["12345"]).mask_text("12345"), "12345");
    assert_eq!(masks(&["123456"]).mask_text("12345 123456"), "12345 ***");
}

#[test]
fn a_value_over_the_limit_is_refused() {
    assert!(Masks::new([&vec![b'x'; SECRET_BYTES + 1][..]]).is_err());
}

#[test]
fn overlapping_and_adjacent_secrets_leave_nothing() {
    let masks = masks(&["abcdefgh", "efghijkl", "abcdef"]);
    assert_every_split(&masks, "<abcdefghijkl> <efghijklabcdefgh> <abcdefg>", "<***> <******> <***g>");
}

/// The definition of masking, with no regard for speed.
fn plainly_masked(values: &[Vec<u8>], text: &[u8]) -> Vec<u8> {
    let spellings: Vec<_> = values.iter().flat_map(|value| spellings::of(value)).collect();
    let (mut masked, mut covered) = (Vec::new(), 0);
    for start in 0..text.len() {
        let longest = spellings.iter().filter(|s| text[start..].starts_with(s)).map(|s| s.len()).max();
        if start >= covered {
            masked.extend(if longest.is_some() { MASK } else { &text[start..=start] });
        }
        covered = covered.max(start + longest.unwrap_or(0));
    }
    masked
}

#[test]
fn any_split_of_self_similar_text_gives_the_plain_result() {
    for seed in 0..60 {
        let mut random = StdRng::seed_from_u64(seed);
        let (longest, rarity) = if seed % 3 == 0 { (110, 40) } else { (12, 2) };
        let values: Vec<Vec<u8>> = (0..random.random_range(1..5))
            .map(|_| {
                let length = random.random_range(longest * 2 / 3..longest);
                (0..length).map(|_| if random.random_ratio(1, rarity) { b'b' } else { b'a' }).collect()
            })
            .collect();
        let mut text = Vec::new();
        for _ in 0..5 {
            let value = &values[random.random_range(0..values.len())];
            text.extend(&value[..random.random_range(0..value.len() * 2).min(value.len())]);
            text.extend(random.random_ratio(1, 4).then_some(b' '));
        }
        let masks = Masks::new(values.iter().map(Vec::as_slice)).unwrap();
        let expected = plainly_masked(&values, &text);
        if longest < 64 {
            assert_every_split(&masks, &text, &expected);
        }
        for size in [1, 2, 7, 65, 1000] {
            assert_eq!(streamed(&masks, text.chunks(size)), expected, "seed {seed}, pieces of {size}");
        }
    }
}

#[test]
fn the_largest_repetitive_value_is_masked() {
    let value = "a".repeat(SECRET_BYTES);
    let text = format!("{value}{value}aaa {} ", &value[1..]);
    let masked = streamed(&masks(&[&value]), text.as_bytes().chunks(4096));
    assert!(masked == format!("*** {} ", &value[1..]).as_bytes());
}

#[test]
fn only_the_start_of_a_secret_is_held() {
    let (mut masker, mut masked) = (masks(&["hunter2!"]).stream(), Vec::new());
    masker.push(b"Password: ", &mut masked);
    assert!(!masker.is_holding());
    masker.push(b"hunt", &mut masked);
    assert!(masker.is_holding());
    assert_eq!(masked, b"Password: ");
    masker.push(b"ing hunter2!", &mut masked);
    assert!(!masker.is_holding());
    assert_eq!(masked, b"Password: hunting ***");
}

#[test]
fn an_idle_terminal_shows_three_bytes_at_most() {
    for (typed, shown) in [("hunter2!.", "hun***."), ("hunt.", "hunt."), ("hu", "hu")] {
        let (mut masker, mut masked) = (masks(&["hunter2!"]).stream(), Vec::new());
        for key in typed.bytes() {
            masker.push(&[key], &mut masked);
            masker.flush_idle(&mut masked);
        }
        assert_eq!(masked, shown.as_bytes());
        masker.finish(&mut masked);
        assert_eq!(masked, shown.as_bytes());
    }
}

#[test]
fn json_keeps_every_field() {
    let mut value = json!({"first-secret": ["a first-secret", 1], "other-secret": {"k": "plain"}});
    masks(&["first-secret", "other-secret"]).mask_json(&mut value);
    assert_eq!(value, json!({"***": ["a ***", 1], "***#1": {"k": "plain"}}));
}

#[test]
fn a_stream_that_keeps_its_length_has_a_star_for_each_byte_at_every_split() {
    let masks = Masks::new([&b"first-value"[..], b"value-second"]).unwrap();
    let text = b"a first-value-second b first-valu c value-second";
    for split in 0..=text.len() {
        let (mut masker, mut masked) = (masks.stream().keeping_length(), Vec::new());
        masker.push(&text[..split], &mut masked);
        masker.push(&text[split..], &mut masked);
        masker.finish(&mut masked);
        assert_eq!(String::from_utf8(masked).unwrap(), "a ****************** b first-valu c ************");
    }
}

#[test]
fn a_value_of_any_length_is_found_at_any_offset_and_split() {
    let mut random = StdRng::seed_from_u64(2);
    for length in 6..24 {
        let value: String = (0..length).map(|_| random.random_range('a'..='z')).collect();
        let masks = masks(&[&value]);
        for offset in 0..40 {
            let (before, after) = (".".repeat(offset), ".".repeat(random.random_range(0..40)));
            assert_every_split(&masks, format!("{before}{value}{after}"), format!("{before}***{after}"));
        }
    }
}

fn own(value: &str) -> Masks {
    Masks::of([(Source::Own(Some("DB")), value.as_bytes())]).unwrap()
}

fn earlier(value: &str) -> Masks {
    Masks::of([(Source::Earlier, value.as_bytes())]).unwrap()
}

#[test]
fn a_common_value_is_masked_only_where_its_place_shows_it_to_be_the_secret() {
    for value in ["postgres", "4821", "e"] {
        for secret in [
            "{}",
            "{}\n",
            "a\r\n  \"{}\" \r\nb",
            "mysql://root:{}@db/",
            "password={}",
            "?pin={}&a",
            "DB={}\n",
            "{\"apiKey\": \"{}\", \"b\": 1}",
            "PGPASSWORD='{}' psql",
            "--token {} -v",
            "<secret>{}</secret>",
            "with PASSWORD '{}';",
        ] {
            assert_every_split(&own(value), secret.replace("{}", value), secret.replace("{}", "***"));
        }
        for ordinary in [
            "{}://{}/{}",
            "a {}\n",
            "{} b\n",
            "image: {}:16",
            "DB_USER={}\n",
            "password={}2",
            "password_length={}",
            "the key {} of",
            "a:{}",
            "x{}\n",
        ] {
            let text = ordinary.replace("{}", value);
            assert_every_split(&own(value), &text, &text);
        }
    }
}

#[test]
fn an_idle_terminal_echoes_the_start_of_a_common_value_but_never_all_of_it() {
    for (value, typed, shown) in
        [("4821", "4821\n", "482***\n"), ("4821", "4829", "4829"), ("48", "48\n", "4***\n")]
    {
        let (mut masker, mut masked) = (own(value).stream(), Vec::new());
        for key in typed.bytes() {
            masker.push(&[key], &mut masked);
            masker.flush_idle(&mut masked);
        }
        assert_eq!(String::from_utf8(masked).unwrap(), shown);
    }
}

#[test]
fn a_later_call_masks_only_what_is_rare() {
    for value in ["postgres", "4821", "shop_dev", "postgres://shop:postgres@localhost/shop"] {
        assert!(earlier(value).is_empty(), "{value}");
    }
    assert_eq!(own("shop_dev").mask_text("in shop_dev now"), "in *** now");
    let url = earlier("postgres://shop:x9%2FLm2ZpR7w@localhost/shop");
    assert_eq!(url.mask_text("a x9/Lm2ZpR7w b x9%2FLm2ZpR7w on localhost"), "a *** b *** on localhost");
    let file = earlier("{\n\"type\": \"service_account\",\n\"id\": \"9f8e7d6c5b4a3210\"\n}");
    assert_eq!(
        file.mask_text("\"type\": \"service_account\", \"id\": \"9f8e7d6c5b4a3210\""),
        "\"type\": \"service_account\", ***"
    );
}

#[test]
fn a_secret_in_a_json_number_is_masked_and_counted() {
    let long = "839201746501928374650192";
    let masks =
        Masks::of(["4821", "739201846502", long, "id"].map(|value| (Source::Own(None), value.as_bytes())));
    let text = format!(r#"{{"pin": 4821, "id": [-1739201846502, {long}], "count": 48210}}"#);
    let mut value: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(masks.unwrap().mask_json(&mut value), 3);
    assert_eq!(value, json!({"pin": "***", "id": ["-1***", "***"], "count": 48210}));
}
