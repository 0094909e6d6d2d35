//! Times a call where the repository, the vault and the audit are large, beside one where they are all but empty.

use habitat_tests::{Http, Owner};
use serde_json::json;

use crate::calls::GAP;
use crate::rounds::{interleave, seconds};
use crate::{audit, import};

const ROUNDS: usize = 500;
const ENTRIES_PER_ITEM: usize = 10;

pub fn measure(size: usize) {
    let owners = [0, size].map(fill);
    let plain = json!({ "command": "/bin/true" });
    let with_secret = json!({ "command": "/bin/true", "secrets": [{ "id": "demo" }] });
    println!(
        "/bin/true, median ms of {ROUNDS} rounds\n{:16} {:>9} {size:>9} {:>7}",
        "files and items", 0, "ratio"
    );
    for (name, arguments) in [("plain", plain), ("with a secret", with_secret)] {
        let times = interleave(&owners, 10, ROUNDS, |(_, http)| {
            std::thread::sleep(GAP);
            seconds(|| drop(http.text("terminal_run", arguments.clone()))) * 1e3
        });
        let (small, large) = (times[0].median(), times[1].median());
        println!("{name:16} {small:9.2} {large:9.2} {:7.2}", large / small);
    }
    println!();
}

fn fill(size: usize) -> (Owner, Http) {
    let owner = Owner::as_this_account();
    (0..size).for_each(|number| owner.write(format!("{}/{number}.txt", number % 1000), number.to_string()));
    owner.write("README", "A project");
    owner.shell("git init -q && git add . && git -c gc.auto=0 commit -qm first").ok();
    owner.write(".env", "NAME=a file to hide");
    owner.add_secret("demo", "a-value-of-ordinary-length-40-characters");
    let token = owner.http(&[]).token;
    if size > 0 {
        owner.write("../export.csv", import::chrome_export(size));
        owner.anima(&["vault", "import", "../export.csv", "--library", "agent"]).ok();
        let http = Http::new(owner.serve(), token.clone());
        let calls = [(); 20].map(|()| http.shell("echo one line of output")["call_id"].as_i64().unwrap());
        owner.stop();
        audit::multiply(&owner, calls[0]..calls[19], (size * ENTRIES_PER_ITEM) as i64);
    }
    let http = Http::new(owner.serve(), token);
    (owner, http)
}
