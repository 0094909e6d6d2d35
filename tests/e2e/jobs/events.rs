//! The stream of events.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use habitat_tests::{HANG, Http, Owner, assert_has, assert_lacks, on_both_stores, wait_until};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use super::{ends, submit};

pub struct Stream {
    lines: BufReader<TcpStream>,
    head: String,
}

impl Stream {
    /// HTTP/1.0, so that the body is not in chunks.
    pub fn open(http: &Http, last_event_id: Option<i64>) -> Self {
        let address = http.url.strip_prefix("http://").unwrap();
        let mut socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(HANG)).unwrap();
        let resume = last_event_id.map(|id| format!("Last-Event-ID: {id}\r\n")).unwrap_or_default();
        write!(
            socket,
            "GET /rpc/v1/events HTTP/1.0\r\nHost: {address}\r\nAuthorization: Bearer {}\r\n{resume}\r\n",
            http.token
        )
        .unwrap();
        let (mut lines, mut head) = (BufReader::new(socket), String::new());
        while lines.read_line(&mut head).unwrap() > 2 {}
        assert_has(&head, " 200 ");
        Self { lines, head }
    }
}

impl Iterator for Stream {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        let mut lines = (&mut self.lines).lines().map(Result::unwrap);
        lines.find_map(|line| line.strip_prefix("data: ").map(|data| serde_json::from_str(data).unwrap()))
    }
}

on_both_stores!(a_client_that_drops_and_resumes_gets_every_event_once_and_in_order);

fn a_client_that_drops_and_resumes_gets_every_event_once_and_in_order(owner: Owner) {
    const JOBS: usize = 20;
    let (http, other) = (owner.http(&[]), owner.http(&[]));
    let is_whole =
        |events: &[Value]| events.iter().filter(|event| event["kind"] == "job.ended").count() == JOBS;
    let (mut random, mut events) = (StdRng::seed_from_u64(1), Vec::new());
    std::thread::scope(|scope| {
        scope
            .spawn(|| (0..JOBS).for_each(|_| _ = [&http, &other].map(|http| submit(http, "echo a-payload"))));
        while !is_whole(&events) {
            let last = events.last().map_or(0, |event: &Value| event["id"].as_i64().unwrap());
            for event in Stream::open(&http, Some(last)).take(random.random_range(1..12)) {
                events.push(event);
                if is_whole(&events) {
                    break;
                }
            }
        }
    });
    assert_eq!(Vec::from_iter(Stream::open(&http, Some(0)).take(events.len())), events);
    assert!(events.is_sorted_by(|a, b| a["id"].as_i64() < b["id"].as_i64()));
    assert!(events.iter().all(|event| event["principal"] == "token:1"));
    assert_lacks(json!(events).to_string(), "a-payload");
    for kind in ["job.queued", "job.started", "call", "call.output", "call.finished", "job.ended"] {
        assert_eq!(events.iter().filter(|event| event["kind"] == kind).count(), JOBS, "{kind}");
    }
    assert_eq!(events.len(), 6 * JOBS);
}

#[test]
fn a_stream_starts_from_now_and_ends_with_its_token() {
    let owner = Owner::new();
    let http = owner.http(&[]);
    ends(&owner, submit(&http, "true"), "succeeded");
    let (mut stream, mut heartbeat) = (Stream::open(&http, None), String::new());
    ["text/event-stream", "x-accel-buffering: no", "no-store"]
        .iter()
        .for_each(|part| assert_has(&stream.head, part));
    stream.lines.read_line(&mut heartbeat).unwrap();
    assert_eq!(heartbeat, ": heartbeat\n");
    submit(&http, "true");
    assert_eq!(stream.next().unwrap()["facts"]["job"], 2);
    ends(&owner, 2, "succeeded");

    // If the stream lasted until the next heartbeat, that heartbeat would show here.
    let rest = |mut stream: Stream| std::io::read_to_string(stream.lines.by_ref()).unwrap();
    owner.anima(&["token", "revoke", "1"]).ok();
    assert_lacks(rest(stream), "heartbeat");
    assert_eq!(rest(Stream::open(&owner.http(&["--expires", "4s"]), None)).matches("heartbeat").count(), 1);
}

#[test]
fn a_reader_that_takes_nothing_is_dropped_and_holds_up_nobody() {
    let owner = Owner::new();
    // Each event names the workspace, so a long one fills the kernel's buffers soon.
    let workspace = owner.workspace.join(format!("{}/", "w".repeat(250)).repeat(14));
    owner.make_folder(&workspace);
    owner.set_limits("calls_per_minute: 1000000");
    let http = owner.http(&["--workspace", workspace.to_str().unwrap()]);
    let (mut slow, quick) = (Stream::open(&http, None), Stream::open(&http, None));
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| quick.take(2400).count());
        (0..1200).for_each(|_| drop(http.text("job_list", json!({}))));
        assert_eq!(reader.join().unwrap(), 2400);
    });
    // Only a write shows that the other end has closed, while there is still something to read.
    wait_until("the slow reader to be dropped", || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        slow.lines.get_mut().write_all(b"\n").is_err()
    });
}
