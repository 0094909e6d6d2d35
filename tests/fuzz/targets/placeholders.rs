#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| habitat_fuzz::placeholders(input));
