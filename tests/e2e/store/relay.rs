//! A TCP relay between a service and its database, which fails during a commit.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

/// What happens to a `COMMIT`. The service's connection ends, and the server's stays open.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CommitFailure {
    AnswerLost,
    /// It arrives when [`Relay::deliver_late`] says so.
    Delayed,
}

#[derive(Default)]
struct Plan {
    /// The planned failure, and the number of commits to let through first.
    failure: Option<(CommitFailure, usize)>,
    /// Server connections whose client has gone, each with the bytes not yet delivered.
    abandoned: Vec<(TcpStream, Vec<u8>)>,
}

pub struct Relay {
    pub port: u16,
    plan: Arc<Mutex<Plan>>,
}

impl Relay {
    pub fn to(server_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), plan: Arc::default() };
        let plan = relay.plan.clone();
        thread::spawn(move || {
            for client in listener.incoming().map(Result::unwrap) {
                let (server, plan) = (TcpStream::connect(("127.0.0.1", server_port)).unwrap(), plan.clone());
                [&client, &server].iter().for_each(|stream| stream.set_nodelay(true).unwrap());
                let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
                thread::spawn(move || {
                    std::io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Both))
                });
                thread::spawn(move || forward(client, server, &plan));
            }
        });
        relay
    }

    pub fn plan(&self, failure: CommitFailure, after_commits: usize) {
        self.plan.lock().unwrap().failure = Some((failure, after_commits));
    }

    /// Closes those connections.
    pub fn hang_up(&self) {
        self.plan
            .lock()
            .unwrap()
            .abandoned
            .drain(..)
            .for_each(|(server, _)| server.shutdown(Shutdown::Write).unwrap());
    }

    pub fn deliver_late(&self) {
        for (server, bytes) in &mut self.plan.lock().unwrap().abandoned {
            let _fenced_out = server.write_all(&std::mem::take(bytes));
        }
    }
}

fn forward(mut client: TcpStream, mut server: TcpStream, plan: &Mutex<Plan>) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = client.read(&mut buffer) {
        let (bytes, mut plan) = (&buffer[..length], plan.lock().unwrap());
        match plan.failure.filter(|_| bytes.ends_with(b"COMMIT\0")) {
            Some((failure, 0)) => {
                plan.failure = None;
                client.shutdown(Shutdown::Both).unwrap();
                let (now, late) =
                    bytes.split_at(if failure == CommitFailure::AnswerLost { length } else { 0 });
                server.write_all(now).unwrap();
                return plan.abandoned.push((server, late.to_vec()));
            }
            Some((failure, commits)) => plan.failure = Some((failure, commits - 1)),
            None => {}
        }
        let _noticed_by_the_other_direction = server.write_all(bytes);
    }
    let _already_closed = server.shutdown(Shutdown::Both);
}
