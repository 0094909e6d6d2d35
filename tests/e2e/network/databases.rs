//! A brokered PostgreSQL login, against a real server.

use habitat_tests::network::{DATABASE_PASSWORD, Network, SECRET_TAIL, database_url};
use habitat_tests::{assert_has, assert_lacks, wait_until};
use serde_json::json;

use super::residue::assert_only_the_runner_has;

const WHO: &str = r#"psql -XAt "$DATABASE_URL" -c "select current_user, ssl from pg_stat_ssl where pid = pg_backend_pid()""#;

fn with_server() -> Network {
    let mut network = Network::new();
    network.start_database();
    network
}

/// Adds the item `db`, or changes its URL.
fn set_url(network: &Network, url: &str) {
    let _absent = network.anima(&["vault", "rm", "db", "--yes"]);
    assert_has(
        network.anima_with_input(&["vault", "add", "db", "--preset", "postgres"], url).stderr,
        "brokered",
    );
}

#[test]
fn psql_psycopg_node_and_alembic_work_with_scram_over_tls() {
    let mut network = with_server();
    network.borrow_clients();
    network.admit_by("hostssl all all all scram-sha-256");
    set_url(&network, &database_url("db.example.test", "?sslmode=verify-full&channel_binding=require"));
    let script = format!(
        r#"{WHO}; psql -XAtc 'select current_database()'; PGSSLMODE=verify-full PGSSLROOTCERT=$SSL_CERT_FILE psql -XAtc 'select 2'
        /usr/bin/python3 clients/with_psycopg.py
        with_packages -e 'const pool = new (require("pg").Pool)({{connectionString: process.env.DATABASE_URL}})
            pool.query("select $1::text as word", ["node"]).then(({{rows}}) => (console.log(rows[0].word), pool.end()))'
        alembic() {{ /usr/bin/python3 -m alembic "$@" > /dev/null 2> log || cat log; }}
        alembic init migrations; sed -i "s|^sqlalchemy.url.*|sqlalchemy.url = postgresql+psycopg:${{DATABASE_URL#*:}}|" alembic.ini
        alembic revision --rev-id first; sed -i '0,/    pass/s//    op.create_table("orders", sa.Column("id", sa.Integer))/' migrations/versions/*.py
        alembic upgrade head; psql -XAtc 'select version_num, (select count(*) from orders) from alembic_version'"#
    );
    let expected = "shop|t\nshop\n2\ncopied 20000\nheard hello\ncancelled\nnode\nfirst|0";
    assert_eq!(network.run("--secret db", &script).ok(), expected);
    assert_eq!(network.denied(), [""; 0]);
    let id = network.anima(&["vault", "show", "db", "--json"]).json()["id"].clone();
    assert_eq!(super::audited(&network, "connection")[0]["items"], json!([id]));
}

#[test]
fn each_kind_of_password_login_works_at_a_local_or_a_private_address() {
    let network = with_server();
    network.as_superuser(&format!(
        "set password_encryption = md5; alter role shop password '{DATABASE_PASSWORD}'"
    ));
    for (method, host, end, has_tls) in [
        ("md5", "localhost", "", "t"),
        ("password", "127.0.0.1:5432", "?sslmode=disable", "f"),
        ("password", "private.example.test", "?sslmode=require", "t"),
        ("md5", "10.77.0.1", "?sslmode=verify-ca", "t"),
        ("trust", "[::1]", "", "t"),
    ] {
        network.admit_by(&format!("host all all all {method}"));
        set_url(&network, &database_url(host, end));
        assert_eq!(network.run("--secret db", WHO).ok(), format!("shop|{has_tls}"), "{method} at {host}");
    }
}

#[test]
fn the_placeholder_is_useless_as_another_user_for_another_database_at_another_host_and_later() {
    let network = with_server();
    set_url(&network, &database_url("db.example.test", ""));
    let attempt = |script: &str| network.run("--secret db --allow-host other.example.test:5432", script);
    assert_eq!(attempt("psql -XAtc 'select 1'; echo $PGPASSWORD > old").ok(), "1");
    for (words, cause) in [
        ("psql -U other", r#"for the user "other""#),
        ("psql -d other", r#"the database "other""#),
        ("psql 'replication=true'", "replication session"),
        ("psql 'replication=database'", "replication session"),
        ("psql -h other.example.test", "password authentication failed"),
        ("PGPASSWORD=$(cat old) psql", "not this call's placeholder"),
    ] {
        assert_has(attempt(&format!("{words} -Xc 'select 1'")).fails(2), cause);
    }
    let outside = "PGPASSWORD=$(cat old) psql -Xh db.example.test -U shop -c 'select 1'";
    assert_has(network.run_directly(outside).fails(2), "password authentication failed");
}

#[test]
fn the_password_is_with_the_runner_alone() {
    let network = with_server();
    set_url(&network, &database_url("db.example.test", ""));
    let script = "psql -Xc '\\conninfo' -c 'select * from pg_stat_activity' -c 'show all'; psql -XU other -c '' 2>&1 || true";
    assert_only_the_runner_has(&network, "db", script, SECRET_TAIL);
}

#[test]
fn a_wrong_password_a_refused_certificate_and_a_dead_server_are_named() {
    let network = with_server();
    for (url, cause) in [
        (
            "postgres://shop:not-the-password@db.example.test/shop".to_owned(),
            "password authentication failed",
        ),
        (database_url("db.unnamed.test", "?sslmode=verify-full"), "not valid for name"),
        (database_url("db.example.test:5433", ""), "Connection refused"),
        (database_url("db.example.test:7000", ""), "does not answer as PostgreSQL does"),
    ] {
        set_url(&network, &url);
        let errors = network.run("--secret db", WHO).fails(2);
        assert_has(errors.lines().find(|line| line.starts_with("anima: denied")).expect(&errors), cause);
        assert_lacks(errors, "not-the-password");
    }
    assert_eq!(network.run("--secret db", "pg_isready -q").status, 1);

    // Without the authority only a mode that verifies fails, and without TLS only one that requires it.
    network.write(network.habitat.join("config.yaml"), "");
    network.shell("anima service stop").ok();
    let with_mode = |mode: &str| {
        set_url(&network, &database_url("db.example.test", &format!("?sslmode={mode}")));
        network.run("--secret db", WHO)
    };
    assert_eq!(with_mode("require").ok(), "shop|t");
    assert_has(with_mode("verify-full").fails(2), "UnknownIssuer");
    assert_has(with_mode("verify-ca").fails(2), "network.ca_file");
    network.as_superuser("alter system set ssl = off");
    network.reload_database();
    assert_eq!(with_mode("prefer").ok(), "shop|f");
    assert_has(with_mode("require").fails(2), "offers no TLS");
    network.admit_by("host all all all password");
    assert_has(with_mode("prefer").fails(2), "without TLS");
    assert_eq!(with_mode("disable").ok(), "shop|f");
}

#[test]
fn two_calls_on_one_loopback_each_reach_a_local_database() {
    let network = with_server();
    set_url(&network, &database_url("localhost", ""));
    let (http, secrets) = (network.http(&[]), json!([{ "id": "db" }]));
    let command = format!("{WHO} > first.new; mv first.new first; sleep 1000");
    http.text(
        "terminal_run",
        json!({ "command": command, "shell": true, "background": true, "secrets": secrets }),
    );
    wait_until("the first call", || network.has("first"));
    let command = format!("{WHO}; psql -XAtc 'select 2'");
    let second = http.text("terminal_run", json!({ "command": command, "shell": true, "secrets": secrets }));
    assert_eq!((network.read("first").trim(), second.as_str()), ("shop|t", "shop|t\n2"));
}

#[test]
fn a_password_that_is_a_common_word_changes_no_output() {
    let network = with_server();
    network.as_superuser("alter role shop password 'shop'");
    set_url(&network, "postgres://shop:shop@localhost/shop");
    assert_eq!(network.run("--secret db", "psql -XAtc 'select current_user'").ok(), "shop");
}
