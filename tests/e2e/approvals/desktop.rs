//! Desktop notifications, with a fake `notify-send`.

use habitat_tests::{Ran, assert_has, assert_lacks, wait_until};

use super::*;

/// Starts the service with only the fake in `/usr/local/bin`. The fake reports its arguments, then runs
/// `script`.
fn serve_with_fake_notifier(owner: &mut Owner, bus: Option<&str>, script: &str) -> Http {
    owner.stop();
    let report = format!(
        "#!/bin/sh\necho $$ \"$DBUS_SESSION_BUS_ADDRESS\" \"$@\" >> {}/told\n{script}",
        owner.home.display()
    );
    owner.write(owner.home.join("system/notify-send"), report);
    owner.write("bin/notify-send", format!("#!/bin/sh\ntouch {}/planted", owner.home.display()));
    owner.shell("chmod +x ~/system/notify-send bin/notify-send").ok();
    owner.prepend_path(owner.workspace.join("bin"));
    let start = "mount --bind ~/system /usr/local/bin && exec anima service start --port 0";
    let mut unshare = owner.command("unshare");
    unshare.args(["--user", "--map-current-user", "--keep-caps", "--mount", "sh", "-c", start]);
    Ran::of(unshare.envs(bus.map(|bus| ("DBUS_SESSION_BUS_ADDRESS", bus))).spawn().unwrap()).ok();
    owner.http(&[])
}

/// The fake's first report, and its folder in `/proc`.
fn told(owner: &Owner) -> (String, String) {
    let told = wait_for("the notification", || {
        std::fs::read_to_string(owner.home.join("told")).ok().filter(|told| told.ends_with('\n'))
    });
    let folder = format!("/proc/{}", told.split(' ').next().unwrap());
    (told, folder)
}

#[test]
fn the_desktop_is_told_in_fixed_words_by_the_systems_program_and_only_if_there_is_one() {
    let mut owner = asking_owner();
    let http = serve_with_fake_notifier(&mut owner, None, "");
    Waiting::run(&owner, &http, publish("echo 1")).answer(&owner, "allow", &[]);
    assert!(!owner.has(owner.home.join("told")));

    let http = serve_with_fake_notifier(&mut owner, Some("unix:path=/nowhere"), "");
    Waiting::run(&owner, &http, publish("echo a-telling-word")).give_up();
    let (told, process) = told(&owner);
    assert_has(&told, "unix:path=/nowhere --app-name=Habitat");
    assert_has(&told, "anima approvals");
    ["a-telling-word", "publish", "test"].iter().for_each(|word| assert_lacks(&told, word));
    wait_until("it to be reaped", || !owner.has(&process));
    assert!(!owner.has(owner.home.join("planted")));
}

#[test]
fn a_notifier_that_hangs_delays_nothing_and_ends_with_the_service() {
    let mut owner = asking_owner();
    let http = serve_with_fake_notifier(&mut owner, Some("unix:path=/nowhere"), "exec sleep 300");
    assert_eq!(text(&Waiting::run(&owner, &http, publish("echo 1")).answer(&owner, "allow", &[])), "1");
    let (_, process) = told(&owner);
    owner.stop();
    wait_until("its end", || !owner.has(&process));
}
