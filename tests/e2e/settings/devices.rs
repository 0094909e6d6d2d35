//! `--device` and `devices`, and Chromium. Each test has a /dev of its own, in which `gpu` holds the null and zero devices.

use habitat_tests::{Owner, assert_has};

fn with_a_device() -> Owner {
    let mut owner = Owner::new();
    owner.mount_privately(
        "mkdir ~/dev; mount -t tmpfs none ~/dev; cd ~/dev; mkdir gpu pts shm; ln -s /proc/self/fd fd; ln -s pts/ptmx ptmx
        for name in null zero full random urandom tty; do touch $name; mount --bind /dev/$name $name; done
        touch gpu/card0 kvm plain; mount --bind /dev/zero gpu/card0; mount --bind /dev/zero kvm
        mount --rbind /dev/pts pts; cd; mount --rbind dev /dev",
    );
    owner
}

#[test]
fn a_device_is_there_only_when_granted() {
    let owner = with_a_device();
    let read = |flags: &str, device: &str| owner.shell(&format!("anima run {flags} -- od -An -N1 {device}"));
    read("", "/dev/kvm").fails(1);
    assert_eq!(read("--device /dev/kvm", "/dev/kvm").ok(), " 000000");
    read("--device /dev/kvm", "/dev/gpu/card0").fails(1);
    owner.shell("anima run --device /dev/kvm -- sh -c 'echo > /dev/kvm'").ok();
    owner.write(owner.habitat.join("profiles.yaml"), "profiles: {gpu: {devices: [/dev/gpu, /dev/absent]}}");
    assert_eq!(read("--profile gpu", "/dev/gpu/card0").ok(), " 000000");
}

#[test]
fn what_is_no_device_or_leads_out_of_the_jail_is_refused() {
    let owner = with_a_device();
    let grant = |path: &str| owner.anima(&["run", "--device", path, "true"]).fails(125);
    for path in ["/dev/plain", "/etc/passwd", "/dev"] {
        assert_has(grant(path), "no device");
    }
    assert_has(grant("/dev/pts"), "a terminal");
}

#[test]
fn chromium_runs_for_an_ordinary_user() {
    let owner = Owner::new();
    owner.write("page.html", "<script>document.write(6 * 7)</script>");
    assert_has(owner.jailed("chromium --headless --dump-dom page.html").ok(), "<body>42");
}
