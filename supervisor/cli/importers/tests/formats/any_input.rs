//! Properties that hold for seeded, random input.

use std::fs;

use habitat_api::item::check_fields;
use habitat_importers::{Format, read};
use rand::prelude::*;

use crate::habitat::export;
use crate::samples::SAMPLES;
use crate::table::BITWARDEN;
use crate::{fields, import};

const PIECES: [&str; 24] = [
    "\"", "\"\"", "'", "\\", ",", ";", "\t", " ", "\n", "\r", "\r\n", "=", "#", "$", "@", ":", "://", "{",
    "]", "7", "null", "例", "\u{feff}", "\u{85}",
];

#[test]
fn a_damaged_file_is_refused_or_gives_items_that_export_and_import() {
    let mut random = StdRng::seed_from_u64(1);
    let sample = import("a.csv", BITWARDEN).entries.remove(0);
    let own = export(&[(&sample.item, &sample.fields)]);
    let texts = Vec::from_iter(SAMPLES.iter().map(|(_, text)| *text).chain([BITWARDEN, &own]));
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut accepted = 0;
    for _ in 0..1000 {
        let mut bytes = texts.choose(&mut random).unwrap().as_bytes().to_vec();
        for _ in 0..random.random_range(1..4) {
            let from = random.random_range(0..=bytes.len());
            let to = bytes.len().min(from + [0, 0, 1, 30].choose(&mut random).unwrap());
            bytes.splice(from..to, PIECES.choose(&mut random).unwrap().bytes());
        }
        fs::write(&file, &bytes).unwrap();
        let format = [None, None, None, Some(Format::Csv), Some(Format::Env)].choose(&mut random).unwrap();
        match read(file.path(), *format, &mut |_, _| {}) {
            Err(error) => assert!(!format!("{error:#}").contains("example"), "{error:#}"),
            Ok(found) => {
                for entry in &found.entries {
                    entry.item.check().and(check_fields(&entry.fields)).unwrap();
                }
                let items = Vec::from_iter(found.entries.iter().map(|entry| (&entry.item, &entry.fields)));
                fs::write(&file, export(&items)).unwrap();
                let again = read(file.path(), None, &mut |_, _| {}).unwrap();
                assert!(again.entries.iter().map(fields).eq(found.entries.iter().map(fields)));
                accepted += 1;
            }
        }
    }
    assert!((100..900).contains(&accepted), "{accepted}");
}

#[test]
fn any_password_comes_out_of_csv_as_it_went_in() {
    let mut random = StdRng::seed_from_u64(2);
    let passwords = Vec::from_iter((0..2000).map(|_| {
        let length = random.random_range(1..6);
        String::from_iter((0..length).map(|_| *PIECES.choose(&mut random).unwrap()))
    }));
    for (separator, line_end) in [(b',', csv::Terminator::CRLF), (b'\t', csv::Terminator::Any(b'\n'))] {
        let mut writer =
            csv::WriterBuilder::new().delimiter(separator).terminator(line_end).from_writer(vec![]);
        writer.write_record(["password", "title"]).unwrap();
        passwords.iter().for_each(|password| writer.write_record([password, "a"]).unwrap());
        let found = import("a.csv", writer.into_inner().unwrap());
        assert!(found.entries.iter().map(|entry| fields(entry)[0].1).eq(&passwords));
    }
}
