//! Times a call in a home with the settings of many tools, beside one in a home with none.

use habitat_tests::Owner;
use serde_json::json;

use crate::calls::GAP;
use crate::home::{SETTINGS, UNTIL_SETTLED, add_settings};
use crate::rounds::{interleave, seconds};

pub fn measure(rounds: usize) {
    let (without, with) = (Owner::as_this_account(), Owner::as_this_account());
    without.shell("rm ~/.gitconfig").ok();
    for (name, text) in SETTINGS {
        // The same folders, since toolchains are looked for in them.
        without.write(without.home.join(format!("{name}.off")), text);
    }
    add_settings(&with);
    let clients = [&without, &with].map(|owner| owner.http(&[]));
    std::thread::sleep(UNTIL_SETTLED);
    let times = interleave(&clients, 10, rounds, |http| {
        std::thread::sleep(GAP);
        seconds(|| drop(http.text("terminal_run", json!({ "command": "/bin/true" })))) * 1e3
    });
    let (none, all) = (times[0].median(), times[1].median());
    println!(
        "/bin/true, median ms of {rounds} rounds: {none:.2} with no settings, {all:.2} with {} files, ratio {:.2}\n",
        SETTINGS.len() + 1,
        all / none
    );
}
