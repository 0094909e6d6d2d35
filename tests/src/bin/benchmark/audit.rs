//! Times pages of the audit over HTTP, in two stores of which one is ten times the other.

use std::ops::Range;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use habitat_tests::{Http, Owner, StoreKind};
use serde_json::{Value, json};

use crate::rounds::{interleave, seconds};

const ROUNDS: usize = 100;
const GROWTH: usize = 10;
const SAMPLE_CALLS: usize = 200;
const PAGE: usize = 100;

/// A filled store, and what to ask of it.
struct Filled {
    _owner: Owner,
    /// What it is, who asks, the query, and how many records that gives.
    pages: Vec<(&'static str, Http, String, usize)>,
    indexing_seconds: f64,
}

pub fn measure(entries: usize) {
    let sizes = [entries, entries * GROWTH];
    for store in [StoreKind::Sqlite, StoreKind::Postgres] {
        let filled = sizes.map(|size| fill(store, size));
        let ways = Vec::from_iter(
            (0..filled[0].pages.len()).flat_map(|n| filled.each_ref().map(|one| &one.pages[n])),
        );
        let samples = interleave(&ways, 3, ROUNDS, |(name, http, query, count)| {
            let start = Instant::now();
            let page = http.get(&format!("audit/list?limit={PAGE}&{query}")).ok();
            let millis = start.elapsed().as_secs_f64() * 1e3;
            assert_eq!(page["items"].as_array().unwrap().len(), *count, "{name}");
            millis
        });
        println!("The audit in {store:?}, median ms of {ROUNDS} rounds");
        println!("{:44} {:>9} {:>9} {:>7}", "", sizes[0], sizes[1], "ratio");
        let row = |name: &str, small: f64, large: f64| {
            println!("{name:44} {small:9.2} {large:9.2} {:7.2}", large / small);
        };
        for (way, pair) in ways.chunks(2).zip(samples.chunks(2)) {
            row(way[0].0, pair[0].median(), pair[1].median());
        }
        row("Indexing all of it, once, in seconds", filled[0].indexing_seconds, filled[1].indexing_seconds);
        println!();
    }
}

fn fill(store: StoreKind, size: usize) -> Filled {
    let owner = Owner::on(store);
    let item = owner.add_secret("deploy", "an-example-value");
    let [busy, rare, master] = [&[][..], &[], &["--subject-id", "1"]].map(|options| owner.http(options));
    let conversation = rare.post("conversations/create", json!({})).ok()["conversation_id"].take();
    for number in 0..SAMPLE_CALLS {
        match number % 20 {
            0 => busy.shell("getent hosts example.test"),
            1 => busy.call(
                "terminal_run",
                json!({ "command": "true", "secrets": [{ "id": item, "env_name": "T" }] }),
            ),
            _ => busy.shell("echo one line of output"),
        };
    }
    let few = |_| {
        let call = json!({ "name": "terminal_run", "arguments": { "command": "true" }, "conversation_id": conversation });
        rare.post("tools/call", call).ok();
    };
    (0..5).for_each(few);
    owner.stop();
    let busy_tokens_calls = owner.sql_number("SELECT min(id) FROM audit WHERE kind = 'call'")
        ..owner.sql_number("SELECT min(id) FROM audit WHERE principal = 'token:2'");
    let middle = multiply(&owner, busy_tokens_calls, size as i64);

    let url = owner.serve();
    let [busy, rare, master] = [busy, rare, master].map(|http| Http::new(url.clone(), http.token));
    let indexing_seconds = seconds(|| drop(master.get("audit/list?limit=1&denied=true").ok()));
    if store == StoreKind::Postgres {
        // Otherwise the server does so by itself, in the middle of the rounds.
        owner.sql("VACUUM ANALYZE");
    }
    let of_the_rare_token = rare.get("audit/list").ok()["items"].as_array().map(Vec::len).unwrap();
    let conversation = Value::as_str(&conversation).unwrap();
    let since = humantime::format_rfc3339_seconds(middle);
    let pages = vec![
        ("The newest page", master.clone(), "newest_first=true".to_owned(), PAGE),
        ("A page in the middle", master.clone(), format!("after={}", size / 2), PAGE),
        ("From a time", master.clone(), format!("since={since}"), PAGE),
        ("A busy token's newest page", busy.clone(), "newest_first=true".to_owned(), PAGE),
        ("All of a token that did little, long ago", rare, "newest_first=true".to_owned(), of_the_rare_token),
        ("Denials", master.clone(), "newest_first=true&denied=true".to_owned(), PAGE),
        ("Uses of an item, from the middle", busy, format!("item={item}&after={}", size / 2), PAGE),
        (
            "One conversation, long ago",
            master,
            format!("newest_first=true&conversation_id={conversation}"),
            5,
        ),
    ];
    Filled { _owner: owner, pages, indexing_seconds }
}

/// Copies these entries until there are `size` ids, one a second up to now, and gives the middle one's time.
/// Real calls would take an hour. The copies are not signed, which a list does not check.
pub fn multiply(owner: &Owner, Range { start: first, end }: Range<i64>, size: i64) -> SystemTime {
    let first_second = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64 - size;
    let last = owner.sql_number("SELECT max(id) FROM audit");
    owner.sql(&format!("UPDATE audit SET at = ({first_second} + id) * 1000"));
    let copy = |from: i64, count: i64, to: i64| {
        let shift = to - from;
        owner.sql(&format!(
            "INSERT INTO audit (id, at, kind, parent, principal, workspace, conversation, facts, mac, payload) \
             SELECT id + {shift}, at + {shift}000, kind, parent + {shift}, principal, workspace, conversation, \
             facts, mac, payload FROM audit WHERE id >= {from} AND id < {from} + {count}"
        ));
    };
    copy(first, end - first, last + 1);
    let mut copied = end - first;
    while last + copied < size {
        let count = copied.min(size - last - copied);
        copy(last + 1, count, last + 1 + copied);
        copied += count;
    }
    assert_eq!(owner.sql_number("SELECT count(*) FROM audit"), size);
    UNIX_EPOCH + Duration::from_secs((first_second + size / 2) as u64)
}
