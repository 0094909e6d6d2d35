//! Times a call in homes with the settings of many tools, beside one in homes with none.

use habitat_tests::Owner;
use serde_json::json;

use crate::calls::GAP;
use crate::home::{SETTINGS, UNTIL_SETTLED, add_settings};
use crate::rounds::{Samples, interleave, seconds};

/// Equal services differ a little too, so each kind of home is there several times.
const HOMES_OF_A_KIND: usize = 4;

/// A kind of home's description, and what fills it.
type Kind = (&'static str, fn(&Owner));

const KINDS: [Kind; 3] = [
    ("no settings", add_only_folders),
    ("10 files", add_settings),
    ("10 files, 8,192 aliases", add_large_settings),
];

pub fn measure(rounds: usize) {
    let homes = KINDS.iter().flat_map(|(_, fill)| [fill; HOMES_OF_A_KIND]).map(|fill| {
        let owner = Owner::as_this_account();
        fill(&owner);
        (owner.http(&[]), owner)
    });
    let homes = Vec::from_iter(homes);
    std::thread::sleep(UNTIL_SETTLED);
    let times = interleave(&homes, 10, rounds, |(http, _)| {
        std::thread::sleep(GAP);
        seconds(|| drop(http.text("terminal_run", json!({ "command": "/bin/true" })))) * 1e3
    });
    let medians = Vec::from_iter(times.iter().map(Samples::median));
    let total = |medians: &[f64]| medians.iter().sum::<f64>();
    println!("/bin/true, median ms of {rounds} rounds in each home, and the ratio of their means");
    for ((name, _), of_kind) in KINDS.iter().zip(medians.chunks(HOMES_OF_A_KIND)) {
        println!("{name:26} {of_kind:.2?} {:6.3}", total(of_kind) / total(&medians[..HOMES_OF_A_KIND]));
    }
    println!();
}

/// The same folders as the others have, since toolchains are looked for in them.
fn add_only_folders(owner: &Owner) {
    owner.shell("rm ~/.gitconfig").ok();
    SETTINGS.iter().for_each(|(name, text)| owner.write(owner.home.join(format!("{name}.off")), text));
}

fn add_large_settings(owner: &Owner) {
    add_settings(owner);
    let aliases =
        String::from_iter((0..8192).map(|number| format!("b{number:04} = log --oneline --graph -9\n")));
    let path = owner.home.join(".gitconfig");
    owner.write(&path, std::fs::read_to_string(&path).unwrap() + "[alias]\n" + &aliases);
}
