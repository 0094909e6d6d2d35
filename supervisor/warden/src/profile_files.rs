//! Keeps the profiles as fresh as their files, which the supervisor opens for the warden.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use habitat_api::{Code, Fault};
use habitat_protocol::message::{Message, SettingsFile};

use crate::faults::supervisor_stopped;
use crate::profiles::Profiles;
use crate::warden::Warden;

const FILES: [SettingsFile; 2] = [SettingsFile::Profiles, SettingsFile::Masks];
const MOST_BYTES: u64 = 1 << 20;
/// A file this young may change again within the same tick of the file system's clock.
const SETTLED: Duration = Duration::from_millis(50);

/// A file's inode, size and time of change; `None` if there is no file.
type Version = Option<(u64, u64, Duration)>;
type Loaded = Result<Rc<Profiles>, Fault>;

#[derive(Default)]
pub struct ProfileFiles(RefCell<Option<([Version; 2], Loaded)>>);

impl Warden {
    pub async fn profiles(&self) -> Loaded {
        let versions = FILES.map(|file| {
            let metadata = fs::metadata(self.boot.home.path().join(file.name())).ok()?;
            let changed = Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32);
            Some((metadata.ino(), metadata.len(), changed))
        });
        if let Some((_, loaded)) =
            self.profile_files.0.borrow().as_ref().filter(|(known, _)| *known == versions)
        {
            return loaded.clone();
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let (profiles, masks) =
            (self.read_settings_file(FILES[0]).await?, self.read_settings_file(FILES[1]).await?);
        let loaded = Profiles::parse(profiles.as_deref(), masks.as_deref()).map(Rc::new).map_err(refuse);
        if versions.iter().flatten().all(|(.., changed)| now.abs_diff(*changed) > SETTLED) {
            self.profile_files.0.replace(Some((versions, loaded.clone())));
        }
        loaded
    }

    async fn read_settings_file(&self, file: SettingsFile) -> Result<Option<Vec<u8>>, Fault> {
        let opened = match self.supervisor.ask(Message::OpenSettings(file), &[]).await {
            Ok((Message::Opened, mut opened)) => opened.pop(),
            Ok((Message::Failed(problem), _)) => return Err(refuse(problem)),
            _ => return Err(supervisor_stopped()),
        };
        let Some(opened) = opened else { return Ok(None) };
        let mut text = Vec::new();
        match File::from(opened).take(MOST_BYTES + 1).read_to_end(&mut text) {
            Ok(length) if length as u64 <= MOST_BYTES => Ok(Some(text)),
            Ok(_) => Err(refuse(format!("{} is over the limit of 1 MiB", file.name()))),
            Err(error) => Err(refuse(format!("cannot read {}: {error}", file.name()))),
        }
    }
}

fn refuse(problem: String) -> Fault {
    Code::InvalidProfiles.because(problem)
}
