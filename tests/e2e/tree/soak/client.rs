//! One of the soak's callers. It has a workspace, a token and a secret of its own, and its number is in all that it prints.

use std::collections::BTreeMap;
use std::io::Read;
use std::net::TcpStream;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use habitat_tests::{HANG, Http, Owner, Response, wait_for};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::http::raw::Request;

/// Prints each secret that the command has, in upper case, which is not masked.
const SHOW_SECRETS: &str = "env | tr a-z A-Z | grep -o 'SECRET-OF-CLIENT-[0-9]*'; true";

pub struct Client {
    http: Http,
    /// The owner's, which may undo.
    owners_token: String,
    workspace: PathBuf,
    number: usize,
    secret: i64,
    random: StdRng,
    /// What each call that was answered as a success has printed.
    acknowledged: BTreeMap<i64, String>,
    pub cut_off: usize,
    pub dropped: usize,
    pub undone: usize,
}

impl Client {
    pub fn new(owner: &Owner, number: usize) -> Self {
        let workspace = owner.home.join(format!("src/{number}"));
        owner.write(workspace.join("own"), format!("client-{number}."));
        let there = ["--workspace", workspace.to_str().unwrap()];
        let add = ["vault", "add", &format!("key {number}"), there[0], there[1]];
        Self {
            http: owner.http(&there),
            owners_token: owner.token(&["--subject-id", "1"]),
            secret: owner.anima_with_input(&add, format!("secret-of-client-{number}")).ok().parse().unwrap(),
            random: StdRng::seed_from_u64(number as u64),
            number,
            acknowledged: BTreeMap::new(),
            cut_off: 0,
            dropped: 0,
            undone: 0,
            workspace: workspace.clone(),
        }
    }

    /// Says whether a call has succeeded.
    pub fn take_turn(&mut self) -> bool {
        let (number, mark) = (self.number, format!("client-{}.{}", self.number, self.random.random::<u32>()));
        let shell = |script: &str| json!({ "command": script, "shell": true });
        let mut tool = "terminal_run";
        let (arguments, expected) = match self.random.random_range(0..32) {
            0 => return self.hang_up(),
            1 => {
                let answer = self.read_slowly(shell(&format!("yes {mark} | head -n 1000")));
                return self.judge(answer, format!("{mark}\n").repeat(1000));
            }
            2..8 => {
                let mut arguments = shell(&format!("echo $KEY; {SHOW_SECRETS}"));
                arguments["secrets"] = json!([{ "id": self.secret, "env_name": "KEY" }]);
                (arguments, format!("***\nSECRET-OF-CLIENT-{number}\n"))
            }
            8..12 => (shell(SHOW_SECRETS), String::new()),
            12..16 => (json!({ "command": "cat", "stdin": mark }), mark),
            16..20 => (shell(&format!("sleep 600 & echo {mark} > /tmp/mark; cat /tmp/mark")), mark + "\n"),
            20..24 => {
                tool = "file_read";
                (json!({ "path": "own", "raw": true }), format!("client-{number}."))
            }
            24..27 => return self.damage_and_undo(mark),
            _ => (json!({ "command": format!("echo {mark}") }), mark + "\n"),
        };
        self.judge(self.http.try_call(tool, arguments), expected)
    }

    pub fn run_a_command(&mut self) -> bool {
        self.judge(self.http.try_call("terminal_run", json!({ "command": "true" })), String::new())
    }

    /// The files are new each time, since a call that was cut off may still get to those of its own turn.
    fn damage_and_undo(&mut self, mark: String) -> bool {
        let (kept, made) = (self.workspace.join(&mark), self.workspace.join(format!("{mark}.made")));
        std::fs::write(&kept, &mark).unwrap();
        let script = format!("cat {mark}; rm -f {mark}; mkdir {mark}.made; echo new > {mark}.made/file");
        let answer = self.http.try_call("terminal_run", json!({ "command": script, "shell": true }));
        let request = json!({ "workspace": self.workspace, "call": answer.body["call_id"] });
        if !self.judge(answer, mark.clone()) {
            return false;
        }
        assert!(!kept.exists() && made.exists());
        let owners = Http::new(self.http.url.clone(), self.owners_token.clone());
        let answer = wait_for("an undo that no kill cuts off", || {
            Some(owners.post("changes/undo", request.clone()))
                .filter(|answer| ![0, 503].contains(&answer.status))
        });
        assert_eq!((std::fs::read_to_string(&kept).ok(), made.exists()), (Some(mark), false), "{answer:#?}");
        std::fs::remove_file(kept).unwrap();
        self.undone += 1;
        true
    }

    fn judge(&mut self, answer: Response, expected: String) -> bool {
        self.assert_own(&answer.body);
        if answer.status == 200 && answer.body["is_error"] == false {
            assert_eq!(answer.body["text"].as_str().unwrap().trim_end(), expected.trim_end(), "{answer:#?}");
            self.acknowledged.insert(answer.body["call_id"].as_i64().unwrap(), expected);
            return true;
        }
        let was_killed = answer.status == 200 && answer.body["result"]["error"].is_string();
        assert!(was_killed || [0, 503].contains(&answer.status), "{answer:#?}");
        self.cut_off += 1;
        sleep(Duration::from_millis(100));
        false
    }

    fn assert_own(&self, said: &Value) {
        let said = said.to_string().to_lowercase();
        for rest in said.split("client-").skip(1) {
            let number = rest.split(|c: char| !c.is_ascii_digit()).next().unwrap();
            assert!(number.is_empty() || number == self.number.to_string(), "{} got {said}", self.number);
        }
    }

    fn send_command(&self, arguments: Value) -> TcpStream {
        let (socket, _the_gateway_may_be_gone) =
            Request::call(&self.http, "terminal_run", arguments).try_start();
        socket.set_read_timeout(Some(HANG * 5)).unwrap();
        socket
    }

    /// Leaves before the answer, at any stage of the call.
    fn hang_up(&mut self) -> bool {
        let _socket = self.send_command(json!({ "command": "sleep 600", "timeout": 600 }));
        sleep(Duration::from_millis(1 << self.random.random_range(0..10)));
        self.dropped += 1;
        false
    }

    fn read_slowly(&self, arguments: Value) -> Response {
        let (mut socket, mut reply, mut piece) = (self.send_command(arguments), Vec::new(), [0; 4096]);
        loop {
            match socket.read(&mut piece) {
                Ok(length @ 1..) => reply.extend(&piece[..length]),
                Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => panic!("a call hung"),
                _ => break,
            }
            sleep(Duration::from_millis(10));
        }
        let whole = String::from_utf8_lossy(&reply).split_once("\r\n\r\n").and_then(|(head, body)| {
            Some(Response { status: head.split(' ').nth(1)?.parse().ok()?, body: body.parse().ok()? })
        });
        whole.unwrap_or(Response { status: 0, body: Value::Null })
    }

    /// A stream of events that nobody reads.
    pub fn subscribe(&self) -> TcpStream {
        Request::new(&self.http, "GET /rpc/v1/events").try_start().0
    }

    pub fn disconnect(&mut self) {
        self.http = Http::new(self.http.url.clone(), self.http.token.clone());
    }

    /// Each acknowledged call is in the audit with its output, and no call is left running.
    pub fn check_the_audit(mut self) {
        let mut after = 0;
        loop {
            let page = self.http.get(&format!("audit/export?limit=1000&after={after}")).ok();
            let details = page["items"].as_array().unwrap();
            for detail in details {
                self.assert_own(detail);
                after = detail["record"]["id"].as_i64().unwrap();
                assert_ne!(detail["record"]["status"], "running", "{detail:#}");
                if let Some(printed) = self.acknowledged.remove(&after) {
                    assert_eq!(detail["record"]["status"], "succeeded", "{detail:#}");
                    assert_eq!(detail["stdout"].as_str().unwrap().trim_end(), printed.trim_end());
                }
            }
            if details.is_empty() {
                return assert!(self.acknowledged.is_empty(), "lost: {:?}", self.acknowledged.keys());
            }
        }
    }
}
