//! Times `anima vault import` into an empty vault and again into the full one, at two sizes.

use std::time::Instant;

use habitat_tests::{Owner, StoreKind, assert_has};

const ROUNDS: usize = 3;
const GROWTH: usize = 10;

pub fn measure(items: usize) {
    let sizes = [items, items * GROWTH];
    println!("Import of a Chrome CSV, median seconds of {ROUNDS} rounds");
    println!("{:32} {:>9} {:>9} {:>7}", "", sizes[0], sizes[1], "ratio");
    let stores = [StoreKind::Sqlite, StoreKind::Postgres];
    for (store, library) in stores.into_iter().flat_map(|store| [(store, "agent"), (store, "user")]) {
        // The sizes take turns, so that both meet the same machine.
        let rounds =
            [(); ROUNDS].map(|()| sizes.map(|items| import_twice(&Owner::on(store), library, items)));
        for (turn, what) in ["first", "repeated"].into_iter().enumerate() {
            let [small, large] = [0, 1].map(|size| median(rounds.map(|round| round[size][turn])));
            let name = format!("{store:?}, {library}, {what}");
            println!("{name:32} {small:9.2} {large:9.2} {:7.1}", large / small);
        }
    }
    println!();
}

/// The service runs and the library is unlocked before the clock starts.
fn import_twice(owner: &Owner, library: &str, items: usize) -> [f64; 2] {
    owner.write("export.csv", chrome_export(items));
    owner.anima_with_input(&["vault", "unlock"], "an example master password\n").ok();
    [items, 0].map(|added| {
        let start = Instant::now();
        let ran = owner.anima(&["vault", "import", "export.csv", "--library", library]);
        let seconds = start.elapsed().as_secs_f64();
        assert_has(ran.ok(), &format!("added {added}, skipped {}", items - added));
        seconds
    })
}

pub fn chrome_export(items: usize) -> String {
    // Scattered, so that the titles do not arrive in the order of an index.
    let row = |n: usize| {
        let site = format!("site-{:08x}.example.test", (n as u32).wrapping_mul(0x9e37_79b1));
        format!("{site},https://{site}/login,user{n}@example.test,a-password-{n:09},a short note\n")
    };
    format!("name,url,username,password,note\n{}", String::from_iter((0..items).map(row)))
}

fn median(mut seconds: [f64; ROUNDS]) -> f64 {
    seconds.sort_by(f64::total_cmp);
    seconds[ROUNDS / 2]
}
