//! Counts the calls that eight clients get through, beside eight workers that start bubblewrap.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::calls::{BUBBLEWRAP, spawn};
use crate::rounds::interleave;

const CLIENTS: usize = 8;
const ROUNDS: u32 = 6;

pub fn measure(seconds: usize) {
    let owner = crate::home::developer();
    owner.set_limits("calls_per_minute: 1000000");
    let clients = [(); CLIENTS].map(|()| owner.http(&[]));
    let ways: [&(dyn Fn(usize) + Sync); 2] = [&|_| spawn(&owner, "/usr/bin/bwrap", BUBBLEWRAP), &|client| {
        clients[client].text("terminal_run", json!({ "command": "/bin/true" }));
    }];
    let slice = Duration::from_secs(seconds as u64) / ROUNDS;
    let rates = interleave(&ways, 0, ROUNDS as usize, |way| {
        let start = Instant::now();
        let calls: usize = thread::scope(|scope| {
            let work = |client| {
                scope.spawn(move || {
                    (0..).take_while(|_| start.elapsed() < slice).inspect(|_| way(client)).count()
                })
            };
            Vec::from_iter((0..CLIENTS).map(work)).into_iter().map(|thread| thread.join().unwrap()).sum()
        });
        calls as f64 / start.elapsed().as_secs_f64()
    });
    let (bubblewrap, own) = (rates[0].median(), rates[1].median());
    println!("/bin/true from {CLIENTS} clients, {seconds} s each way, in calls per second");
    println!("bubblewrap {bubblewrap:.0}, HTTP {own:.0}, ratio {:.2}\n", own / bubblewrap);
}
