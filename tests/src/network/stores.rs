//! A PostgreSQL and an S3 server that want passwords, and their clients.

use std::path::Path;
use std::process::Command;

use super::{Network, SECRET};

/// It has characters that a URL must escape, and ends as [`SECRET`] does.
pub const DATABASE_PASSWORD: &str = "p@ss/word 7d2e90c4b1f6a358";
pub const S3: &str = "s3.example.test:9000";

/// The URL of the role and the database `shop`, with `end` as its query.
pub fn database_url(host: &str, end: &str) -> String {
    format!("postgres://shop:p%40ss%2Fword%207d2e90c4b1f6a358@{host}/shop{end}")
}

fn link(from: &Path, to: &Path) {
    let copied = |mode| Command::new("cp").arg(mode).args([from, to]).output().unwrap().status.success();
    assert!(copied("-alT") || copied("-aT"), "{} is missing; run tests/run", from.display());
}

impl Network {
    /// Starts PostgreSQL with the roles `shop` and `other`, which have [`DATABASE_PASSWORD`] and a database each.
    pub fn start_database(&mut self) {
        self.start("postgres");
        for name in ["shop", "other"] {
            self.as_superuser(&format!(
                "create role {name} login replication password '{DATABASE_PASSWORD}'"
            ));
            self.as_superuser(&format!("create database {name} owner {name}"));
        }
        self.admit_by("host all all all scram-sha-256");
    }

    #[track_caller]
    pub fn as_superuser(&self, statement: &str) -> String {
        self.on_server(&format!("psql -XAtq -h \"$PWD\" postgres -c \"{statement}\""))
    }

    /// Makes this the one rule of `pg_hba.conf` for TCP.
    pub fn admit_by(&self, rule: &str) {
        self.write(self.folder.join("database/pg_hba.conf"), format!("local all all trust\n{rule}\n"));
        self.reload_database();
    }

    pub fn reload_database(&self) {
        let loaded = || self.as_superuser("select pg_conf_load_time()");
        let before = loaded();
        self.as_superuser("select pg_reload_conf()");
        crate::wait_until("the reload", || loaded() != before);
    }

    /// Starts MinIO, whose user `tester` has [`SECRET`] as its key.
    pub fn start_s3(&mut self, has_tls: bool) {
        link(&peers().join("minio/bin/minio"), &self.folder.join("minio"));
        self.write(self.folder.join("s3-key"), SECRET);
        if !has_tls {
            self.write(self.folder.join("plain"), "");
        }
        self.start("minio");
    }

    /// Puts `mc` and `pgbench` on `PATH`, and lets Python and Node find the packages of `tests/peers`.
    pub fn borrow_clients(&mut self) {
        let (prefix, debian) = (self.top.join("clients"), peers().join("debian/usr/lib/postgresql"));
        self.make_folder(&prefix.join("bin"));
        self.make_folder(&prefix.join("lib/node_modules"));
        link(&peers().join("python"), &prefix.join("lib/python"));
        link(&peers().join("minio/bin/mc"), &prefix.join("bin/mc"));
        link(
            &debian.read_dir().unwrap().next().unwrap().unwrap().path().join("bin/pgbench"),
            &prefix.join("bin/pgbench"),
        );
        for package in
            peers().join("node_modules").read_dir().unwrap().map(|entry| entry.unwrap().file_name())
        {
            if ["pg", "postgres-", "split2", "xtend"]
                .iter()
                .any(|start| package.to_string_lossy().starts_with(start))
            {
                link(
                    &peers().join("node_modules").join(&package),
                    &prefix.join("lib/node_modules").join(&package),
                );
            }
        }
        self.prepend_path(prefix.join("bin"));
        self.set_env("PYTHONPATH", prefix.join("lib/python").to_string_lossy());
    }
}

fn peers() -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/peers")
}
