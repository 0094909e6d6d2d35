//! The two kinds of store, and backups.

mod backup_targets;
mod backups;
mod damage;
mod deleted_files;
pub mod formats;
mod full_disk;
mod login;
mod outages;
mod relay;
mod restores;
mod sameness;
mod sharing;

use habitat_tests::Owner;
use serde_json::Value;

fn use_database(owner: &Owner, url: &str) {
    owner.write(owner.habitat.join("config.yaml"), format!("database:\n  url: {url}\n"));
}

/// Asserts that the service does not start, and gives the reason.
#[track_caller]
fn refusal(owner: &Owner) -> String {
    owner.anima(&["service", "start", "--port", "0"]).fails(1)
}

#[track_caller]
fn audited(owner: &Owner, id: &Value) -> Value {
    owner.anima(&["audit", "show", &id.to_string(), "--json"]).json()
}
