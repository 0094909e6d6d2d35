//! Lends the tests' own toolchains to an owner, who may not be able to reach them where they are.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Owner;

fn output(program: &str, arguments: &[&str]) -> PathBuf {
    let output = Command::new(program)
        .args(arguments)
        .output()
        .unwrap_or_else(|_| panic!("{program} is not installed"));
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

fn succeeds(command: &mut Command) -> bool {
    command.status().unwrap().success()
}

impl Owner {
    pub fn prepend_path(&mut self, folder: impl AsRef<Path>) {
        let path = &self.env.iter().find(|(name, _)| name == "PATH").unwrap().1;
        self.set_env("PATH", format!("{}:{path}", folder.as_ref().display()));
    }

    /// Puts the Rust toolchain where rustup keeps one, and on `PATH`.
    pub fn borrow_rust(&mut self) {
        let toolchain = self.home.join(".rustup/toolchains/stable");
        self.borrow(&output("rustc", &["--print", "sysroot"]), &toolchain, &["bin", "lib"]);
    }

    /// The crates that have been downloaded to build these tests.
    pub fn borrow_crates(&self) {
        let cargo = std::env::var_os("CARGO_HOME")
            .map_or_else(|| std::env::home_dir().unwrap().join(".cargo"), PathBuf::from);
        let registry = self.home.join(".cargo/registry");
        self.make_folder(&registry);
        for part in ["cache", "index"] {
            assert!(succeeds(
                Command::new("cp").arg("-r").arg(cargo.join("registry").join(part)).arg(&registry)
            ));
        }
        if let Some((uid, gid)) = self.account {
            assert!(succeeds(Command::new("chown").args(["-R", &format!("{uid}:{gid}")]).arg(&registry)));
        }
    }

    pub fn borrow_node(&mut self) {
        let node = output("node", &["-p", "process.execPath"]);
        if !node.starts_with("/usr") {
            self.borrow(node.ancestors().nth(2).unwrap(), &self.top.join("node"), &["bin", "lib"]);
        }
    }

    /// Puts the bun that `tests/peers/install` fetched where its installer would.
    pub fn borrow_bun(&self) {
        let bun = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/peers/node_modules/.bin/bun");
        let folder = self.home.join(".bun/bin");
        self.make_folder(&folder);
        assert!(succeeds(Command::new("cp").arg("-L").arg(bun).arg(folder)), "run tests/peers/install");
    }

    /// Puts bun, corepack, mise, pnpm, uv and both yarns on `PATH`, from what `tests/peers/install` has fetched.
    pub fn borrow_package_managers(&mut self) {
        let (peers, prefix) =
            (Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/peers"), self.top.join("managers"));
        let (modules, bin) = (prefix.join("lib/node_modules"), prefix.join("bin"));
        let packages = ["@yarnpkg/cli-dist", "bun", "corepack", "mise", "pnpm", "yarn"];
        self.copy(&peers.join("node_modules"), &modules, &packages);
        self.prepend_path(&bin);
        self.copy(&peers.join("python/bin"), &bin, &["uv"]);
        for (name, program) in [
            ("bun", "bun/bin/bun.exe"),
            ("corepack", "corepack/dist/corepack.js"),
            ("mise", "mise/bin/mise"),
            ("pnpm", "pnpm/pnpm"),
            ("yarn", "yarn/bin/yarn.js"),
            ("yarn-berry", "cli-dist/bin/yarn.js"),
        ] {
            std::os::unix::fs::symlink(modules.join(program), bin.join(name)).unwrap();
        }
    }

    fn borrow(&mut self, prefix: &Path, copy: &Path, parts: &[&str]) {
        self.copy(prefix, copy, parts);
        self.prepend_path(copy.join("bin"));
    }

    /// By hard links where it can, since a toolchain is large. Nothing may change the files' modes or owners.
    fn copy(&self, prefix: &Path, copy: &Path, parts: &[&str]) {
        self.make_folder(copy);
        for part in parts {
            let copied = |how: &[&str]| {
                Command::new("cp")
                    .args(how)
                    .arg(prefix.join(part))
                    .arg(copy)
                    .output()
                    .unwrap()
                    .status
                    .success()
            };
            assert!(copied(&["-al"]) || copied(&["-a", "--remove-destination"]));
        }
    }
}
