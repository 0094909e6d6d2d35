use habitat_api::DenialKind::{self, Hidden, Network, Read, Write};
use habitat_api::JailKind::{Full, Reduced};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::*;

fn status_of(path: &Path) -> PathStatus {
    assert!(path.is_absolute() && path.iter().all(|part| part != ".."), "{path:?}");
    let rules = [
        ("/home/ada/app/.env", PathStatus::Hidden),
        ("/home/ada/app", PathStatus::Writable),
        ("/home/ada/.anima", PathStatus::Never),
        ("/home/ada", PathStatus::OwnersHome),
        ("/usr", PathStatus::ReadOnly),
        ("/tmp", PathStatus::Private),
    ];
    rules.iter().find(|(folder, _)| path.starts_with(folder)).map_or(PathStatus::Absent, |rule| rule.1)
}

fn denials(jail: JailKind, argv: &[&str], output: &str) -> Vec<Denial> {
    let argv: Vec<_> = argv.iter().map(|word| word.to_string()).collect();
    let (workdir, owner_home) = (Path::new("/home/ada/app"), Path::new("/home/ada"));
    explain(&Evidence { argv: &argv, output, workdir, owner_home, jail, status_of: &status_of })
}

#[track_caller]
fn assert_denied(jail: JailKind, argv: &[&str], output: &str, expected: &[(DenialKind, &str)]) {
    let denials = denials(jail, argv, output);
    let found: Vec<_> = denials.iter().map(|denial| (denial.kind, denial.target.as_str())).collect();
    assert_eq!(found, expected, "{output}");
}

#[test]
fn a_missing_path_is_a_denial_only_where_the_jail_withholds_it() {
    for wording in [
        "cat: @: No such file or directory",
        "ls: cannot access '@': No such file or directory",
        "find: ‘@’: No such file or directory",
        "sed: can't read @: No such file or directory",
        "tar: @: Cannot open: No such file or directory",
        "/opt/run.sh: line 1: @: No such file or directory",
        "sh: 1: cd: can't cd to @",
        "sh: 1: .: cannot open @: No such file",
        "fatal: cannot change to '@': No such file or directory",
        "python3: can't open file '@': [Errno 2] No such file or directory",
        "  File \"/build/x.py\", line 1\nFileNotFoundError: [Errno 2] No such file or directory: '@'",
        "Error: ENOENT: no such file or directory, open '@'",
        "Error: Cannot find module '@'",
        "Can't open perl script \"@\": No such file or directory",
        "2020/01/02 03:04:05 /build/main.go:7: open @: no such file or directory",
        "java.io.FileNotFoundException: @ (No such file or directory)",
        "error: failed to read `@`\n\nCaused by:\n  No such file or directory (os error 2)",
        "\x1b[1;31merror\x1b[0m: \x1b[1m@\x1b[m: No such file or directory (os error 2)\r\n",
    ] {
        let check = |jail, name, expected| assert_denied(jail, &[], &wording.replace('@', name), expected);
        check(Full, "/data/set.csv", &[(Read, "/data/set.csv")]);
        check(Full, "~/.aws/config", &[(Read, "/home/ada/.aws/config")]);
        check(Full, "./../lib/a", &[(Read, "/home/ada/lib/a")]);
        for ordinary in ["typo.txt", "/home/ada/app/src/typo", "/usr/share/typo", "/tmp/typo"] {
            check(Full, ordinary, &[]);
        }
        check(Reduced, "/data/set.csv", &[]);
    }
}

#[test]
fn a_failed_write_is_told_from_a_failed_read() {
    for wording in [
        "touch: cannot touch '@': Read-only file system",
        "mkdir: cannot create directory ‘@’: Read-only file system",
        "/usr/bin/sh: 1: cannot create @: Permission denied",
        "OSError: [Errno 30] Read-only file system: '@'",
        "Error: EROFS: read-only file system, open '@'",
        "Caused by:\n  failed to create directory `@`\n\nCaused by:\n  Read-only file system (os error 30)",
    ] {
        for (jail, path) in [(Full, "/usr/x"), (Full, "/data"), (Reduced, "/usr/x")] {
            assert_denied(jail, &[], &wording.replace('@', path), &[(Write, path)]);
        }
        assert_denied(Full, &[], &wording.replace('@', "out/x"), &[]);
    }
    assert_denied(Full, &[], "sh: 1: cannot create /data/x: Directory nonexistent", &[(Write, "/data/x")]);
    assert_denied(Full, &[], "cat: /data/write: No such file or directory", &[(Read, "/data/write")]);
}

#[test]
fn the_reduced_jail_withholds_by_permission() {
    let python = |path| format!("PermissionError: [Errno 13] Permission denied: '{path}'");
    assert_denied(Reduced, &[], &python("/home/ada/a"), &[(Read, "/home/ada/a")]);
    assert_denied(Reduced, &[], &python("/usr/a"), &[(Write, "/usr/a")]);
    assert_denied(Reduced, &[], "touch: cannot touch '/tmp/a': Permission denied", &[(Write, "/tmp/a")]);
    assert_denied(Reduced, &[], "cat: /usr/a: Permission denied", &[]);
    assert_denied(Reduced, &[], "bash: ./run.sh: Permission denied", &[]);
    assert_denied(Full, &[], &python("/usr/a"), &[]);
    // An expired grant leaves an unreadable mount point in the private home.
    assert_denied(Full, &[], &python("/home/ada/a"), &[(Read, "/home/ada/a")]);
}

#[test]
fn the_command_line_fills_in_what_a_message_leaves_out() {
    let rust = r#"Error: Os { code: 2, kind: NotFound, message: "No such file or directory" }"#;
    assert_denied(Full, &["/opt/tool", "--in=/data/a"], rust, &[(Read, "/data/a")]);
    assert_denied(Full, &["/opt/tool", "a"], "Error: No such file or directory (os error 2)", &[]);
    assert_denied(Full, &["tool", "/data/a"], "tool: b: No such file or directory (os error 2)", &[]);
    let grep = "grep: /data/a b: No such file or directory";
    assert_denied(Full, &["grep", "x", "/data/a b"], grep, &[(Read, "/data/a b")]);
}

#[test]
fn a_hidden_name_is_explained_the_same_whether_or_not_it_exists() {
    let silent = denials(Full, &["bash", "-c", "grep KEY .env|head"], "");
    assert_eq!((silent.len(), silent[0].kind), (1, Hidden));
    assert!(silent[0].fix.contains("`anima allow /home/ada/app/.env`"));
    for problem in ["No such file or directory", "Permission denied", "Device or resource busy"] {
        assert_eq!(denials(Full, &["make"], &format!("rm: .env: {problem}")), silent);
    }
    assert_denied(Full, &["git", "commit", "-m", "ignore .env"], "nothing to commit in .env", &[]);
}

#[test]
fn a_fix_can_be_pasted_and_some_paths_have_none() {
    let fix = |output: &str| denials(Full, &[], output).remove(0).fix;
    let odd = fix("cat: \"/data/it's $(a)\x07\u{202e};b\": No such file or directory");
    let command = shlex::split(odd.split('`').nth(1).unwrap()).unwrap();
    assert_eq!(command, ["anima", "allow", "/data/it's $(a);b"]);
    assert!(fix("tee: /usr/a: Read-only file system").contains("`anima allow --write /usr/a`"));
    assert!(!fix("cat: /home/ada/.anima/vault/key: No such file or directory").contains("anima allow"));
    assert!(!fix("ls: cannot open directory '/home': Permission denied").contains("anima allow"));
}

#[test]
fn a_network_failure_names_its_host_once() {
    for output in [
        "curl: (6) Could not resolve host: a.test",
        "curl: (7) Failed to connect to a.test port 80 after 0 ms: Couldn't connect to server",
        "fatal: unable to access 'https://a.test/a.git/': Could not resolve host: a.test",
        "ssh: Could not resolve hostname a.test: Temporary failure in name resolution",
        "Resolving a.test (a.test)... failed: Temporary failure in name resolution.\n\
         wget: unable to resolve host address 'a.test'",
        "npm error code EAI_AGAIN\n\
         npm error request to https://a.test/x failed, reason: getaddrinfo EAI_AGAIN a.test",
        "  [6] Could not resolve hostname (Could not resolve host: a.test)",
        "HTTPSConnectionPool(host='a.test', port=443): [Errno -3] Temporary failure in name resolution",
        "dial tcp: lookup a.test on 192.0.2.1:53: dial udp 192.0.2.1:53: connect: network is unreachable",
    ] {
        assert_denied(Reduced, &[], output, &[(Network, "a.test")]);
        // In the full jail, the name server reports it instead.
        assert_denied(Full, &[], output, &[]);
    }
    let nameless = "Failed to establish a new connection: [Errno -3] Temporary failure in name resolution')': /simple/x/";
    assert_denied(Reduced, &["pip", "install", "x"], nameless, &[(Network, "network")]);
    assert_denied(Reduced, &["pip", "-i", "https://ada:pw@A.test:8/x"], nameless, &[(Network, "a.test")]);
    assert!(denials(Reduced, &[], nameless)[0].fix.contains("anima doctor"));
    let unrouted = "ssh: connect to host 192.0.2.7 port 22: Network is unreachable";
    assert!(denials(Full, &[], unrouted)[0].fix.contains("anima allow 192.0.2.7:PORT"));
}

#[test]
fn loopback_is_withheld_only_by_the_reduced_jail() {
    for (output, host) in [
        (
            "curl: (7) Failed to connect to localhost port 9 after 0 ms: Couldn't connect to server",
            "localhost",
        ),
        ("Error: listen EPERM: operation not permitted 0.0.0.0:3000", "network"),
        (
            "    _socket.socket.__init__(self, family)\nPermissionError: [Errno 13] Permission denied",
            "network",
        ),
    ] {
        assert_denied(Reduced, &[], output, &[(Network, host)]);
        assert_denied(Full, &[], output, &[]);
    }
}

#[test]
fn an_ordinary_failure_denies_nothing() {
    let output = "FAILED /data/test_a.py::test_b - assert 1 == 2\n\
                  ModuleNotFoundError: No module named 'x'\n\
                  /build/a.c:1:10: fatal error: b.h: No such file or directory\n\
                  error: failed to connect to database\n\
                  GET /api/users 404: not found\n\
                  AssertionError: GET /api/users/7 says that the user does not exist\n\
                  git@a.test: Permission denied (publickey).";
    for jail in [Full, Reduced] {
        assert_denied(jail, &["pytest", "/data"], output, &[]);
    }
}

#[test]
fn any_output_gives_a_few_distinct_printable_denials() {
    let many: String =
        (0..40).map(|n| format!("cat: /data/{}: No such file or directory\n", n / 2)).collect();
    let targets: Vec<_> = denials(Full, &[], &many).into_iter().map(|denial| denial.target).collect();
    assert_eq!(targets, (0..8).map(|n| format!("/data/{n}")).collect::<Vec<_>>());

    let pieces: Vec<_> = "/|..|~|é|'|‘|’|`|\"| |: |\n|\0|\x1b[|\x1b|.env|://|@|No such file|(os error |resolve host: |EAI_AGAIN"
        .split('|')
        .collect();
    let mut random = StdRng::seed_from_u64(1);
    let mut found = 0;
    for _ in 0..3000 {
        let text: String =
            (0..random.random_range(1..40)).map(|_| *pieces.choose(&mut random).unwrap()).collect();
        for denial in [Full, Reduced].into_iter().flat_map(|jail| denials(jail, &["sh", "-c", &text], &text))
        {
            assert!(!denial.target.is_empty() && !(denial.target + &denial.fix).contains(char::is_control));
            found += 1;
        }
    }
    assert!(found > 1000);
}

#[test]
fn a_private_ssh_key_is_to_be_brokered_and_not_granted() {
    let fix = |name: &str| {
        let path = format!("/home/ada/.ssh/{name}");
        denials(Full, &["cat", &path], &format!("cat: {path}: No such file or directory")).remove(0).fix
    };
    assert!(fix("id_ed25519").contains("--preset ssh") && !fix("id_ed25519").contains("anima allow"));
    assert!(fix("id_ed25519.pub").contains("anima allow") && fix("config").contains("anima allow"));
}
