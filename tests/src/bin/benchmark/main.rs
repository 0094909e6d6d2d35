//! `tests/bench` builds and runs this. With no part named it runs all, and ROUNDS is for the calls.

mod audit;
mod calls;
mod chart;
mod checkpoints;
mod growth;
mod guard;
mod home;
mod idle;
mod import;
mod load;
mod network;
mod others;
mod rounds;
mod scale;
mod settings;
mod stores;
mod work;

const USAGE: &str = "usage: tests/bench [calls|growth|guard|settings|work|network|stores] [ROUNDS], load|idle [SECONDS] or scale|checkpoints|import|audit [SIZE]";
const PARTS: [Part; 13] = [
    ("calls", calls::measure, 500),
    ("load", load::measure, 60),
    ("work", work::measure, 7),
    ("scale", scale::measure, 100_000),
    ("growth", growth::measure, 200),
    ("checkpoints", checkpoints::measure, 100_000),
    ("guard", guard::measure, 500),
    ("settings", settings::measure, 500),
    ("idle", idle::measure, 60),
    ("network", network::measure, 7),
    ("stores", stores::measure, 5),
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
