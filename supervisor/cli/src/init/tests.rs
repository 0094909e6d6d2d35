use super::found::{Found, host_of_remote};
use super::{logins, registries};

type Reader = fn(&str, &mut Found) -> anyhow::Result<()>;

/// The hosts, then each login as `title user:value at URL`, then the notes.
fn read(reader: Reader, text: &str) -> Vec<String> {
    let mut found = Found::default();
    let failure = reader(text, &mut found).err();
    let logins = found.logins.iter().map(|login| {
        let (user, value) =
            (login.username.as_deref().unwrap_or("-"), String::from_utf8_lossy(login.value.expose()));
        format!("{} {user}:{value} at {}", login.title(), login.url.as_deref().unwrap_or("-"))
    });
    let hosts = found.hosts.iter().map(|host| host.endpoint.to_string());
    hosts
        .chain(logins)
        .chain(found.notes.iter().map(|_| "note".to_owned()))
        .chain(failure.map(|_| "unreadable".to_owned()))
        .collect()
}

#[test]
fn each_file_gives_its_hosts_and_logins() {
    let cases: &[(Reader, &str, &[&str])] = &[
        (
            registries::npmrc,
            "; a\n@a:registry = \"https://n.test/r/\" # b\n//n.test/r/:_authToken=token=1 ; c\n#//o.test/:_authToken=old-token",
            &["n.test", "npm n.test/r -:token=1 at https://n.test/r/"],
        ),
        (
            registries::npmrc,
            "registry=http://localhost:4873\n//localhost:4873/:username=ada\n//localhost:4873/:_password=\"c2VjcmV0MQ==\"",
            &["localhost:4873", "npm localhost:4873 ada:secret1 at http://localhost:4873/"],
        ),
        (
            registries::npmrc,
            "registry=https://n.test/\n_auth=YWRhOnNlY3JldDE=",
            &["n.test", "npm n.test ada:secret1 at https://n.test/"],
        ),
        (registries::npmrc, "registry=http://n.test/\n//n.test/:_authToken=secret1", &["n.test:80", "note"]),
        (registries::npmrc, "//n.test/:_authToken=${A_VARIABLE_THAT_IS_NOT_SET}", &["note"]),
        (
            registries::yarn,
            "npmScopes:\n  a:\n    npmRegistryServer: https://n.test\n    npmAuthToken: 'secret1'",
            &["n.test", "npm n.test -:secret1 at https://n.test"],
        ),
        (
            registries::pip,
            "[global]\nindex_url: https://ada:p%40ssword@p.test/simple\nextra-index-url =\n  https://q.test/a\n  https://r.test:8443/b",
            &["p.test", "q.test", "r.test:8443", "pip p.test ada:p@ssword at https://p.test/"],
        ),
        (
            registries::uv,
            "[[index]]\nurl = 'https://p.test/simple'\n[[index]]\nurl = 'https://q.test'",
            &["p.test", "q.test"],
        ),
        (registries::uv, "index = [{ url = 'https://p.test/simple' }]", &["p.test"]),
        (
            registries::cargo,
            "[registries.my-own]\nindex = 'sparse+https://c.test/index/'\ntoken = 'secret1'",
            &["c.test", "cargo c.test -:secret1 at https://c.test/"],
        ),
        (registries::cargo, "[registries", &["unreadable"]),
        (registries::go, "GOPROXY=https://g.test|https://h.test,direct", &["g.test", "h.test"]),
        (
            registries::maven,
            "<settings xmlns='x'><mirrors><mirror><id>m</id><url> https://m.test/r </url></mirror></mirrors>\
             <servers><server><id>m</id><username>ada</username><password>a&amp;secret</password></server></servers></settings>",
            &["m.test", "maven m.test/r ada:a&secret at https://m.test/r"],
        ),
        (
            logins::git,
            "https://ada:s%2Fcret1@g.test%3a8443\n\nhttps://token-1@h.test\nhttps://bob:second@g.test:8443\nnonsense",
            &[
                "git g.test:8443 ada:s/cret1 at https://g.test:8443",
                "git h.test x-access-token:token-1 at https://h.test",
                "note",
            ],
        ),
        (
            logins::netrc,
            "# a\nmachine a.test login ada password #secret # b\nmacdef init\ncd x\n\nmachine b.test\n\tpassword \"two \\\"words\"\n\tlogin bob\ndefault login c password secret1",
            &[
                "netrc a.test ada:#secret at https://a.test/",
                "netrc b.test bob:two \"words at https://b.test/",
                "note",
            ],
        ),
        (logins::netrc, "machine a.test login ada password two words", &["unreadable"]),
        (
            logins::pypirc,
            "[distutils]\nindex-servers =\n  pypi\n[pypi]\n  username: __token__\n  password: pypi-a#b=c",
            &["twine upload.pypi.org/legacy __token__:pypi-a#b=c at https://upload.pypi.org/legacy/"],
        ),
        (
            logins::aws,
            "[default]\naws_access_key_id=AKIA1\naws_secret_access_key = a/b+c=\n[profile t]\naws_secret_access_key=x\naws_session_token=y",
            &["aws default AKIA1:a/b+c= at -", "note"],
        ),
        (
            logins::gh,
            "github.com:\n  user: ada\n  users:\n    ada:\n      oauth_token: secret1\ng.test:\n  user: ada",
            &["gh github.com -:secret1 at -", "note"],
        ),
        (
            logins::docker,
            r#"{"auths": {"https://index.docker.io/v1/": {"auth": "YWRhOnNlY3JldDE="}, "r.test": {}}}"#,
            &["docker auth.docker.io ada:secret1 at https://auth.docker.io/", "note"],
        ),
    ];
    for (reader, text, expected) in cases {
        assert_eq!(read(*reader, text), *expected, "{text}");
    }
}

#[test]
fn a_remote_gives_its_host_however_it_is_written() {
    for (remote, host) in [
        ("git@g.test:a/b.git", Some("g.test:22")),
        ("ssh://git@g.test:2222/a", Some("g.test:2222")),
        ("git+ssh://git@g.test:a/b.git", Some("g.test:22")),
        ("https://ada:secret@G.test/a.git", Some("g.test")),
        ("https://*.test/a", None),
        ("../a:b", None),
        ("file:///a", None),
    ] {
        assert_eq!(host_of_remote(remote).map(String::from).as_deref(), host, "{remote}");
    }
}
