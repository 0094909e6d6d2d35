//! Seeded random damage over several calls, undone back to each point.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use habitat_tests::Owner;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::undo;

const CALLS: usize = 6;
/// As bash spells them.
const NAMES: &[&str] = &["a", "b", "c", "'d e'", "-f", "$'g\\nh'", "$'\\xff\\xfe'", "'é*'", ".i", "a.b"];

/// Each path with its type and mode, and its content or target.
type Snapshot = BTreeMap<OsString, (u32, Vec<u8>)>;

fn snapshot(root: &Path) -> Snapshot {
    fn add(path: PathBuf, all: &mut Snapshot) {
        let status = path.symlink_metadata().unwrap();
        let set_mode = |mode| fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
        let is_closed = !nix::unistd::geteuid().is_root() && status.mode() & 0o500 != 0o500;
        is_closed.then(|| set_mode(status.mode() | 0o500));
        let content = match status.file_type() {
            kind if kind.is_symlink() => fs::read_link(&path).unwrap().into_os_string().into_vec(),
            kind if kind.is_file() => fs::read(&path).unwrap(),
            _ => Vec::new(),
        };
        if status.is_dir() {
            fs::read_dir(&path).unwrap().for_each(|entry| add(entry.unwrap().path(), all));
        }
        is_closed.then(|| set_mode(status.mode()));
        all.insert(path.into(), (status.mode(), content));
    }
    let mut all = Snapshot::new();
    add(root.to_owned(), &mut all);
    all
}

#[track_caller]
fn assert_same(now: &Snapshot, wanted: &Snapshot, story: &str) {
    let show = |state: Option<&(u32, Vec<u8>)>| {
        state.map(|(mode, bytes)| format!("{mode:o} {:.40}", bytes.escape_ascii().to_string()))
    };
    let differing = now.keys().chain(wanted.keys()).filter(|path| now.get(*path) != wanted.get(*path));
    let differing =
        BTreeMap::from_iter(differing.map(|path| (path, [show(now.get(path)), show(wanted.get(path))])));
    assert!(differing.is_empty(), "found, and wanted: {differing:#?} after:\n{story}");
}

fn random_path(random: &mut StdRng) -> String {
    let depth = *[1, 1, 2, 2, 3].choose(random).unwrap();
    (0..depth)
        .map(|level| format!("/{}", NAMES[..NAMES.len() - 3 * level].choose(random).unwrap()))
        .fold(".".to_owned(), |path, name| path + &name)
}

/// Many of the commands fail, as `mv` of a missing file does.
fn random_script(random: &mut StdRng, commands: usize) -> String {
    let mut command = || {
        let (one, other, number) = (random_path(random), random_path(random), random.random::<u32>());
        match random.random_range(0..14) {
            0..=2 => format!("mkdir -p \"$(dirname {one})\"; echo {number} > {one}"),
            3 => format!("echo {number} >> {one}"),
            4 => format!("truncate -s {} {one}", [0, 3, 300_000].choose(random).unwrap()),
            5 => format!("mv -fT {one} {other}"),
            6 => format!("mv -T {one} swap && mv -T {other} {one}; mv -T swap {other}"),
            7 => format!("rm -rf {one}; mkdir -p {one}/a && echo {number} > {one}/a/b"),
            8 => format!("rm -rf {one}; echo {number} > {one}"),
            9 => format!("ln -sfT {} {one}", NAMES.choose(random).unwrap().replace('-', "./-")),
            10 => format!("ln -fT {one} {other}"),
            11 => format!("chmod {} {one}", ["0", "400", "555", "700", "755", "644"].choose(random).unwrap()),
            12 => format!("cp -a {one} {other}"),
            _ => format!("rm -rf {one}"),
        }
    };
    format!(
        "exec 2> /dev/null\n{}\nchmod u+rwx .",
        Vec::from_iter((0..commands).map(|_| command())).join("\n")
    )
}

fn undo_back_to_each_point(owner: &Owner, seed: u64) {
    let mut random = StdRng::seed_from_u64(seed);
    owner.shell(&format!("set +e\n{}", random_script(&mut random, 40))).ok();
    let (mut points, mut story) = (vec![snapshot(&owner.workspace)], format!("seed {seed}\n"));
    for call in 0..CALLS {
        let script = format!("{}; echo {seed} {call} > marker", random_script(&mut random, 12));
        owner.jailed(&script).ok();
        story += &format!("call {call}:\n{script}\n");
        points.push(snapshot(&owner.workspace));
    }
    for point in points.iter().rev().skip(1) {
        undo(owner, &[]).ok();
        story += "undo\n";
        assert_same(&snapshot(&owner.workspace), point, &story);
    }
    for point in &points[1..] {
        owner.anima(&["redo", "--yes"]).ok();
        story += "redo\n";
        assert_same(&snapshot(&owner.workspace), point, &story);
    }
    owner.shell("chmod -R u+rwx .; find . -mindepth 1 -delete; anima workspace clean").ok();
}

#[test]
fn random_changes_are_undone_back_to_each_point_and_redone() {
    let owner = Owner::new();
    (0..12).for_each(|seed| undo_back_to_each_point(&owner, seed));
}

#[test]
fn the_same_holds_in_the_reduced_jail() {
    let owner = Owner::new();
    owner.serve_without_user_namespaces();
    (100..103).for_each(|seed| undo_back_to_each_point(&owner, seed));
}

#[test]
fn the_same_holds_with_too_few_inotify_watches() {
    let owner = Owner::new();
    // The limit is lowered only inside a user namespace of the test's own.
    let start = "echo 4 > /proc/sys/user/max_inotify_watches && exec anima service start --port 0";
    owner.shell(&format!("unshare --user --map-current-user --keep-caps bash -c '{start}'")).ok();
    (200..203).for_each(|seed| undo_back_to_each_point(&owner, seed));
    habitat_tests::assert_has(owner.log(), "each call compares the whole workspace");
}

#[test]
#[ignore = "takes minutes; run with --long"]
fn the_same_holds_for_many_more_seeds() {
    let owner = Owner::new();
    (1000..1300).for_each(|seed| undo_back_to_each_point(&owner, seed));
}
