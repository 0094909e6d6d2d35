//! Keeps the profiles as fresh as their files, which the supervisor opens for the warden.

use std::cell::RefCell;
use std::fs;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use habitat_api::{Code, Fault};
use habitat_policy::machine::Machine;
use habitat_policy::profiles::Profiles;
use habitat_policy::tool_mask::check_presets;
use habitat_protocol::message::SettingsFile;

use crate::supervisor::Supervisor;

const FILES: [SettingsFile; 2] = [SettingsFile::Profiles, SettingsFile::Masks];
const MOST_BYTES: u64 = 1 << 20;
/// A file this young may change again within the same tick of the file system's clock.
const SETTLED: Duration = Duration::from_millis(50);

/// A file's inode, size and time of change; `None` if there is no file.
type Version = Option<(u64, u64, Duration)>;
type Loaded = Result<Rc<Profiles>, Fault>;

pub struct ProfileFiles {
    machine: Rc<Machine>,
    supervisor: Rc<Supervisor>,
    cache: RefCell<Option<([Version; 2], Loaded)>>,
}

impl ProfileFiles {
    pub(crate) fn new(machine: &Rc<Machine>, supervisor: &Rc<Supervisor>) -> Rc<Self> {
        Rc::new(Self { machine: machine.clone(), supervisor: supervisor.clone(), cache: RefCell::default() })
    }

    pub async fn load(&self) -> Loaded {
        let versions = FILES.map(|file| {
            let metadata = fs::metadata(self.machine.home.path().join(file.name())).ok()?;
            let changed = Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32);
            Some((metadata.ino(), metadata.len(), changed))
        });
        if let Some((_, loaded)) = self.cache.borrow().as_ref().filter(|(known, _)| *known == versions) {
            return loaded.clone();
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let (profiles, masks) =
            (self.read_settings_file(FILES[0]).await?, self.read_settings_file(FILES[1]).await?);
        let loaded = Profiles::parse(profiles.as_deref(), masks.as_deref()).map(Rc::new).map_err(refuse);
        if versions.iter().flatten().all(|(.., changed)| now.abs_diff(*changed) > SETTLED) {
            self.cache.replace(Some((versions, loaded.clone())));
        }
        loaded
    }

    /// A request that names no preset does not need the files to be readable.
    pub async fn check_presets(&self, presets: &[String]) -> Result<(), Fault> {
        if presets.is_empty() { Ok(()) } else { check_presets(&*self.load().await?, presets) }
    }

    async fn read_settings_file(&self, file: SettingsFile) -> Result<Option<Vec<u8>>, Fault> {
        let opened = self.supervisor.open_settings(file).await?.map_err(refuse)?;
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
