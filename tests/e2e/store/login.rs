//! How the service gets into PostgreSQL, and when it must not.

use std::fs;

use habitat_tests::{Cluster, Owner, StoreKind, assert_has, assert_lacks};

use super::{refusal, use_database};

const CERTIFY: &str = "new='openssl req -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes' && \
    for name in authority stranger; do $new -x509 -subj /CN=$name -keyout $name.key -out $name.pem \
        -addext basicConstraints=critical,CA:true; done && \
    echo subjectAltName=DNS:localhost > extensions && $new -subj /CN=server -keyout data/server.key | \
    openssl x509 -req -CA authority.pem -CAkey authority.key -extfile extensions -out data/server.crt && \
    chmod 600 data/server.key && chmod 644 *.pem";

#[test]
fn tls_needs_a_trusted_certificate_for_the_host_and_never_falls_back() {
    let cluster = Cluster::new();
    let owner = Owner::on_cluster(&cluster);
    let connect = |host: &str, parameters: &str| {
        let parameters = parameters.replace("FOLDER", cluster.folder.to_str().unwrap());
        let login = "postgres://habitat:env('DATABASE_PASSWORD')";
        use_database(&owner, &format!("{login}@{host}:{}/habitat?{parameters}", cluster.port));
    };
    connect("localhost", "sslmode=require");
    assert_has(refusal(&owner), "server does not support TLS");

    cluster.run(CERTIFY);
    cluster.configure("ssl = on");
    cluster.stop("fast");
    cluster.start();
    for (host, parameters, problem) in [
        ("localhost", "sslmode=require", "UnknownIssuer"),
        ("localhost", "sslmode=prefer&sslrootcert=FOLDER/stranger.pem", "UnknownIssuer"),
        ("127.0.0.1", "sslmode=verify-ca&sslrootcert=FOLDER/authority.pem", "not valid for name"),
    ] {
        connect(host, parameters);
        let refusal = refusal(&owner);
        assert_has(&refusal, problem);
        assert_has(&refusal, "`sslrootcert`");
    }
    assert_eq!(owner.sql_number("SELECT COUNT(*) FROM pg_tables WHERE schemaname = 'public'"), 0);

    connect("localhost", "sslmode=verify-full&sslrootcert=FOLDER/authority.pem&channel_binding=require");
    owner.add_secret("kept", "value-5d02c7");
    owner.jailed("seq 100000").ok();
    assert_eq!(owner.sql_number("SELECT COUNT(*) FROM pg_stat_ssl WHERE ssl"), 1);
    cluster.stop("fast");
    cluster.start();
    assert_eq!(owner.anima(&["vault", "get", "kept"]).ok(), "value-5d02c7");
}

#[test]
fn a_wrong_password_is_named_and_no_password_is_shown() {
    let cluster = Cluster::new();
    let mut owner = Owner::on_cluster(&cluster);
    owner.set_env("DATABASE_PASSWORD", "wrong-8c41e7");
    let refused = refusal(&owner);
    assert_has(&refused, "password authentication failed");
    assert_lacks(refused + &owner.log(), "wrong-8c41e7");

    owner.set_env("DATABASE_PASSWORD", Cluster::PASSWORD);
    let started = owner.anima(&["service", "start", "--port", "0"]);
    assert_eq!((started.status, started.stderr.as_str()), (0, ""));
    assert_lacks(owner.anima(&["doctor"]).stdout, "env(");
    let mut shown = owner.jailed("env; cat /proc/*/cmdline ~/.anima/config.yaml; true").ok();
    assert_has(&shown, "PATH=");
    for process in owner.processes() {
        shown += &fs::read_to_string(format!("/proc/{}/cmdline", process.pid)).unwrap_or_default();
    }

    use_database(&owner, &format!("postgres://habitat:{}@localhost:{}", Cluster::PASSWORD, cluster.port));
    let (started, doctor) = (owner.anima(&["service", "restart", "--port", "0"]), owner.anima(&["doctor"]));
    for warned in [started.stderr, doctor.stdout] {
        assert_has(&warned, "holds the database's password");
        assert_has(&warned, "env(\"KEY\")");
        shown += &warned;
    }
    assert_lacks(shown + &owner.log() + &String::from_utf8_lossy(&owner.dump()), Cluster::PASSWORD);
}

#[test]
fn a_change_of_store_is_refused_once_there_is_data_and_harms_nothing() {
    let owner = Owner::on(StoreKind::Postgres);
    let config = owner.habitat.join("config.yaml");
    let (postgres, sqlite) = (owner.read(&config), "database:\n");
    // A home that has recorded nothing is free to change.
    owner.serve();
    owner.stop();
    owner.write(&config, sqlite);
    owner.add_secret("kept", "value-5d02c7");
    owner.stop();

    owner.write(&config, postgres);
    let another = refusal(&owner);
    owner.sql("DELETE FROM keys");
    for (refusal, state) in [(another, "is not this home's"), (refusal(&owner), "is empty")] {
        for part in [state, "still in /", "store/habitat.db", "anima backup", "anima restore"] {
            assert_has(&refusal, part);
        }
    }
    owner.write(&config, sqlite);
    assert_eq!(owner.anima(&["vault", "get", "kept"]).ok(), "value-5d02c7");
    owner.anima(&["audit", "verify"]).ok();

    // As the refusal says.
    owner.stop();
    owner.shell("mv ~/.anima/vault ~/old-vault").ok();
    owner.write(&config, "");
    assert_eq!(owner.anima(&["audit", "verify"]).ok(), "ok: 0 entries");
}
