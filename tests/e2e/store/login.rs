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
    let connect = |host, parameters| use_cluster(&owner, &cluster, host, parameters);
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

    // Follow the advice in the refusal.
    owner.stop();
    owner.shell("mv ~/.anima/vault ~/old-vault").ok();
    owner.write(&config, "");
    assert_eq!(owner.anima(&["audit", "verify"]).ok(), "ok: 0 entries");
}

/// `FOLDER` in `parameters` stands for the cluster's.
fn use_cluster(owner: &Owner, cluster: &Cluster, host: &str, parameters: &str) {
    let parameters = parameters.replace("FOLDER", cluster.folder.to_str().unwrap());
    let login = "postgres://habitat:env('DATABASE_PASSWORD')";
    use_database(owner, &format!("{login}@{host}:{}/habitat?{parameters}", cluster.port));
}

#[test]
fn libpqs_ordinary_parameters_are_taken_and_one_that_cannot_be_followed_is_named() {
    let cluster = Cluster::new();
    let owner = Owner::on_cluster(&cluster);
    for (parameters, named) in [
        ("gssencmode=require", "gssencmode can be disable, prefer"),
        ("requirepeer=postgres", "does not support requirepeer"),
        ("require_auth=scram-sha-256", "require_auth only for"),
        ("sslcrldir=/lists", "does not support sslcrldir"),
        ("sslcertmode=require", "sslcertmode can be"),
        ("target_session_attrs=standby", "target_session_attrs can be"),
        ("connect_timeout=soon", "connect_timeout must be"),
        ("sslmode=disable&sslmod=require", "parameter number 2"),
        ("ssl=true", "server does not support TLS"),
    ] {
        use_cluster(&owner, &cluster, "localhost", parameters);
        assert_has(refusal(&owner), named);
    }

    let ordinary = "application_name=my%20desk&fallback_application_name=other&connect_timeout=10&client_encoding=UTF8\
                    &keepalives=1&keepalives_idle=30&keepalives_interval=10&keepalives_count=5&tcp_user_timeout=9000\
                    &target_session_attrs=read-write&gssencmode=disable&sslcompression=0&sslsni=1&sslcert=\
                    &load_balance_hosts=disable&hostaddr=127.0.0.1";
    use_cluster(&owner, &cluster, "db.example.test", ordinary);
    owner.add_secret("kept", "value-5d02c7");
    assert_eq!(
        owner.sql_number(
            "SELECT COUNT(*) FROM pg_stat_activity WHERE application_name LIKE 'anima % my desk'"
        ),
        1
    );
    owner.stop();

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    use_database(&owner, &format!("postgres://{}/habitat?connect_timeout=2", silent.local_addr().unwrap()));
    assert_has(refusal(&owner), "has not answered for 2 s");
}

/// A certificate for the role `habitat`, a list that revokes nothing, and one that revokes the server's certificate.
const CERTIFY_MORE: &str = "openssl req -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
        -subj /CN=habitat -keyout client.key | \
    openssl x509 -req -CA authority.pem -CAkey authority.key -extfile extensions -out client.pem && \
    printf '[ca]\\ndefault_ca=own\\n[own]\\ndatabase=index\\ncrlnumber=number\\ndefault_md=sha256\\n' > ca.conf && \
    touch index && echo 01 > number && \
    ca='openssl ca -config ca.conf -cert authority.pem -keyfile authority.key -crldays 2' && \
    $ca -gencrl -out empty.pem && $ca -revoke data/server.crt && $ca -gencrl -out revoked.pem && \
    sed -i '1i hostssl all habitat all scram-sha-256 clientcert=verify-full' data/pg_hba.conf && \
    chmod 644 *.pem && chmod 600 client.key && cp client.key open.key && chmod 644 open.key";

#[test]
fn libpqs_parameters_for_tls_are_followed() {
    let cluster = Cluster::new();
    let owner = Owner::on_cluster(&cluster);
    cluster.run(CERTIFY);
    cluster.run(CERTIFY_MORE);
    ["ssl = on", "ssl_ca_file = '../authority.pem'", "ssl_max_protocol_version = 'TLSv1.2'"]
        .iter()
        .for_each(|setting| cluster.configure(setting));
    cluster.stop("fast");
    cluster.start();
    let connect = |host, parameters: &str| {
        use_cluster(&owner, &cluster, host, &format!("sslrootcert=FOLDER/authority.pem&{parameters}"));
    };
    let identity = "sslcert=FOLDER/client.pem&sslkey=FOLDER/client.key";
    for (host, more, problem) in [
        ("localhost", "sslcertmode=disable", "requires a valid client certificate"),
        ("localhost", "sslkey=FOLDER/open.key", "chmod 600"),
        ("localhost", "sslkey=", "both sslcert and sslkey"),
        ("localhost", "sslcrl=FOLDER/revoked.pem", "Revoked"),
        ("localhost", "sslcrl=FOLDER/client.pem", "sslcrl: expected"),
        ("localhost", "ssl_min_protocol_version=TLSv1.3", "ProtocolVersion"),
        ("db.example.test", "hostaddr=127.0.0.1", "not valid for name"),
    ] {
        connect(host, &format!("{identity}&{more}"));
        assert_has(refusal(&owner), problem);
    }
    let strict = "sslcrl=FOLDER/empty.pem&hostaddr=127.0.0.1&ssl_min_protocol_version=TLSv1.2&sslsni=0\
                  &channel_binding=require&require_auth=scram-sha-256&sslnegotiation=postgres";
    connect("localhost", &format!("{identity}&{strict}"));
    owner.add_secret("kept", "value-5d02c7");
    assert_eq!(owner.sql_number("SELECT COUNT(*) FROM pg_stat_ssl WHERE client_dn = '/CN=habitat'"), 1);
}

#[test]
fn a_direct_handshake_is_the_first_thing_that_the_server_gets() {
    let (owner, listener) = (Owner::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let port = listener.local_addr().unwrap().port();
    let (send, first_bytes) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for mut client in listener.incoming().map(Result::unwrap) {
            let mut bytes = [0; 4096];
            let length = std::io::Read::read(&mut client, &mut bytes).unwrap();
            let _has_ended = send.send(String::from_utf8_lossy(&bytes[..length]).into_owned());
        }
    });
    for (sni, is_named) in [(1, true), (0, false)] {
        let parameters = format!("hostaddr=127.0.0.1&sslnegotiation=direct&sslsni={sni}");
        use_database(&owner, &format!("postgres://db.example.test:{port}/habitat?{parameters}"));
        refusal(&owner);
        let hello = first_bytes.try_iter().last().unwrap();
        assert!(hello.starts_with('\x16') && hello.contains("postgresql"), "{hello:?}");
        assert_eq!(hello.contains("db.example.test"), is_named);
    }
}
