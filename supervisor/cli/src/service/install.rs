//! `anima service install` and `uninstall`.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use habitat_protocol::home::{Home, make_private_folder};
use nix::sys::stat::{Mode, umask};
use nix::unistd::geteuid;

use crate::environment::Environment;
use crate::files::replace;
use crate::unit::{self, NAME, Unit, succeed, system_program};
use crate::{config, print, system};

const USER_UNIT: &str = include_str!("../../../../packaging/systemd/user/anima.service");
const SYSTEM_UNIT: &str = include_str!("../../../../packaging/systemd/system/anima.service");
const ACCOUNTS: &str = include_str!("../../../../packaging/systemd/anima.sysusers");
/// The path of the packaged program, which the unit files name.
pub const PACKAGED: &str = "/usr/bin/anima";
const SYSTEMS_COPY: &str = "/usr/local/bin/anima";
const HEADING: &str =
    "# Written by `anima service install`, which replaces it. Change it with `systemctl edit`.\n";

#[derive(clap::Args)]
pub struct Arguments {
    /// As the system's service, whose keys your own account cannot read; needs root
    #[arg(long)]
    pub system: bool,
    /// The account whose files the system service's jails work on [default: the one that ran sudo]
    #[arg(long, value_name = "USER", requires = "system")]
    owner: Option<String>,
}

pub async fn for_the_user(here: &Environment) -> anyhow::Result<()> {
    let (home, unit) = (&here.home, Unit::User);
    ensure!(here.system_owner.is_none(), "the system service is installed; to renew it, add --system");
    ensure!(
        unit.has_manager(),
        "no systemd runs for this account; log in as it, or without systemd use `anima service start`"
    );
    config::load(home)?.listen(None, None)?;
    let (setting, text) = unit::home_setting(home)?;
    ensure!(
        !setting.exists() || unit::is_users_unit_for(home),
        "the unit serves another home, which {} names; uninstall that one first",
        setting.display()
    );
    make_private_folder(&home.path().join("bin"))?;
    place_unit(unit, USER_UNIT, &users_copy(home), 0o700)?;
    replace(&setting, text.as_bytes(), 0o644)?;
    activate(unit, home).await?;
    print::notice(
        "it starts when you log in; `loginctl enable-linger` starts it at boot and keeps it running",
    );
    Ok(())
}

/// Installs the system service. It takes no `Environment`, because the installation decides which home is used.
pub async fn for_the_system(arguments: &Arguments) -> anyhow::Result<()> {
    ensure!(geteuid().is_root(), "only root can install the system service; use sudo");
    ensure!(Unit::System.has_manager(), "this machine does not run systemd; use `anima service start`");
    let earlier = fs::read_to_string(system::OWNER_FILE).ok();
    let name = arguments.owner.clone().or(earlier).or_else(|| std::env::var("SUDO_USER").ok());
    let owner = system::owner_named(name.context("name the owner's account with --owner")?.trim())?;
    umask(Mode::from_bits_truncate(0o022));
    let home = Home::open(system::HOME.as_ref())?;
    ensure!(fs::metadata(home.path())?.uid() == 0, "{} is not root's; move it away", system::HOME);
    if let Ok(homes) = fs::metadata(home.homes()) {
        ensure!(
            [0, owner.uid.as_raw()].contains(&homes.uid()),
            "{} holds an earlier owner's private homes; remove it first",
            home.homes().display()
        );
    }
    config::load(&home)?.listen(None, None)?;

    let accounts = ACCOUNTS.lines().filter(|line| !line.starts_with('#'));
    succeed(system_program("systemd-sysusers").arg("--inline").args(accounts))?;
    system::accounts(&owner)?;
    place_unit(Unit::System, SYSTEM_UNIT, SYSTEMS_COPY.as_ref(), 0o755)?;
    replace(system::OWNER_FILE.as_ref(), format!("{}\n", owner.name).as_bytes(), 0o644)?;
    activate(Unit::System, &home).await?;
    print::notice(format_args!(
        "the owner's commands now need sudo. For {}, make a token in a project with \
         `sudo PATH=\"$PATH\" anima token create --name NAME`, and set FREEANIMA_TOKEN to it",
        owner.name
    ));
    Ok(())
}

/// Removes the unit. The data stays, and so do the accounts that own it.
pub fn uninstall(here: &Environment) -> anyhow::Result<()> {
    let home = &here.home;
    let Some(unit) = Unit::of(home)? else {
        bail!("no unit is installed for {}, or no systemd runs for this account", home.path().display());
    };
    unit.systemctl(&["disable", "--now", NAME])?;
    remove_own_unit(unit)?;
    match unit {
        Unit::System => remove(system::OWNER_FILE.as_ref())?,
        Unit::User => {
            [unit::home_setting(home)?.0, users_copy(home)].iter().try_for_each(|path| remove(path))?
        }
    }
    unit.systemctl(&["daemon-reload"])?;
    print::notice(format_args!("removed the {unit} unit; the data stays in {}", home.path().display()));
    Ok(())
}

/// The program's copy for a user's unit. It is in Habitat's home, which no workspace may overlap.
pub fn users_copy(home: &Home) -> PathBuf {
    home.path().join("bin/anima")
}

/// Installs the unit. The packaged program and unit are used in place, so that upgrades apply. Any other
/// program may be inside a workspace, so the unit runs a copy.
fn place_unit(unit: Unit, text: &str, copy: &Path, mode: u32) -> anyhow::Result<()> {
    let is_packaged = std::env::current_exe()? == Path::new(PACKAGED)
        && Path::new(&format!("/usr/lib/systemd/{unit}/{NAME}")).exists();
    if is_packaged {
        return remove_own_unit(unit);
    }
    let path = unit.folder()?.join(NAME);
    ensure!(!path.exists() || is_own(&path), "{} is another's; move it away first", path.display());
    let text = text.replace(PACKAGED, &format!("\"{}\"", unit::quotable(copy)?));
    replace(copy, File::open("/proc/self/exe")?, mode)?;
    replace(&path, format!("{HEADING}{text}").as_bytes(), 0o644)
}

async fn activate(unit: Unit, home: &Home) -> anyhow::Result<()> {
    unit.systemctl(&["daemon-reload"])?;
    // An existing link may point to the unit that this one replaces.
    unit.systemctl(&["reenable", NAME])?;
    super::stop(home).await?;
    unit.start("start")
}

fn remove_own_unit(unit: Unit) -> anyhow::Result<()> {
    let path = unit.folder()?.join(NAME);
    if is_own(&path) { remove(&path) } else { Ok(()) }
}

fn is_own(unit_file: &Path) -> bool {
    fs::read_to_string(unit_file).is_ok_and(|text| text.starts_with(HEADING))
}

fn remove(path: &Path) -> anyhow::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", path.display())),
    }
}
