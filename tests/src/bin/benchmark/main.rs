//! `tests/bench` builds and runs this. With no part named it runs all, and ROUNDS is for the calls.

mod audit;
mod calls;
mod import;
mod network;
mod rounds;

const USAGE: &str = "usage: tests/bench [calls|network] [ROUNDS], import [ITEMS] or audit [ENTRIES]";
const PARTS: [Part; 4] = [
    ("calls", calls::measure, 500),
    ("network", network::measure, 7),
    ("import", import::measure, 10_000),
    ("audit", audit::measure, 100_000),
];

/// A name, what to run, and the default of its count.
type Part = (&'static str, fn(usize), usize);

fn main() {
    let mut arguments = std::env::args().skip(1).peekable();
    let part = arguments.next_if(|word| PARTS.iter().any(|(name, ..)| name == word));
    let mut count = arguments.next().map(|count| count.parse().ok().filter(|&count| count > 0).expect(USAGE));
    for (name, measure, default) in PARTS {
        if part.as_ref().is_none_or(|part| part == name) {
            measure(count.take().unwrap_or(default));
        }
    }
}
