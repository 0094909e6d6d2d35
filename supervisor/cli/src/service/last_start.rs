//! Remembers the address that the service was started with, so that a restart does not strand its clients.

use std::fs::{self, File};
use std::io::Write;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use habitat_api::GetStatus;
use habitat_protocol::home::{Home, make_private_folder};
use habitat_supervisor::running_pid;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::Start;
use crate::config::Config;
use crate::environment::Environment;
use crate::session::Session;

/// A restart is also the cure for a service that does not answer.
const STATUS_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
struct LastStart {
    /// What config.yaml said then. A later change there wins over the flags.
    configured: (IpAddr, u16),
    host: Option<IpAddr>,
}

fn path(home: &Home) -> PathBuf {
    home.run().join("last-start.json")
}

pub fn note(home: &Home, config: &Config, arguments: &Start) {
    let last = LastStart { configured: (config.host, config.port), host: arguments.host };
    let _a_full_disk_must_not_prevent_the_start = make_private_folder(&home.run())
        .and_then(|()| File::options().write(true).create(true).truncate(true).mode(0o600).open(path(home)))
        .and_then(|mut file| file.write_all(serde_json::json!(last).to_string().as_bytes()));
}

/// Fills in the flags that are not given, from the service that runs now.
pub async fn keep_address(here: &Environment, config: &Config, arguments: &mut Start) -> Option<()> {
    running_pid(&here.home).ok()??;
    let last: LastStart = serde_json::from_slice(&fs::read(path(&here.home)).ok()?).ok()?;
    let status = async { Session::if_running(here).await.ok()??.ask(GetStatus {}).await.ok() };
    let url = timeout(STATUS_TIMEOUT, status).await.ok()??.url?;
    let address: SocketAddr = url.strip_prefix("http://")?.parse().ok()?;
    arguments.host = arguments.host.or(last.host.filter(|_| last.configured.0 == config.host));
    arguments.port = arguments.port.or((last.configured.1 == config.port).then_some(address.port()));
    Some(())
}
