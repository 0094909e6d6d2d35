//! Where a word of a command leads, and whether that place is protected.

use std::path::{Component, Path, PathBuf};

use super::{Place, Places};

/// Protected with all that is in them.
const SYSTEM_TREES: &str = "/bin /boot /etc /lib /lib32 /lib64 /proc /sbin /sys /usr/bin /usr/include /usr/lib /usr/lib64 /usr/sbin /usr/share";
/// Protected only as a whole, since people keep work in them.
const SYSTEM_FOLDERS: &str = "/dev /home /media /mnt /nix /nix/store /opt /root /run /snap /srv /usr /usr/local \
                              /usr/local/bin /usr/local/lib /usr/src /var /var/cache /var/lib /var/log";
const EVERYTHING: &[&str] = &["*", "**", ".*", ".[!.]*", ".[^.]*", ".??*"];
/// A longer folder counts as unknown, or a script could make each of its words cost as much as all of them.
const LONGEST_FOLDER: usize = 1024;
const LONGEST_BRACED_WORD: usize = 256;

/// What is known of the shell's state at one point of a script.
#[derive(Clone)]
pub struct Position<'a> {
    places: &'a Places<'a>,
    folder: Option<PathBuf>,
    /// Absent once the script has set `HOME`.
    home: Option<&'a Path>,
}

impl<'a> Position<'a> {
    pub fn at_start(places: &'a Places<'a>) -> Self {
        Self { places, folder: Some(places.workdir.to_owned()), home: Some(places.owner_home) }
    }

    /// Applies what a command does to the shell that runs it.
    pub fn follow(&mut self, words: &[String]) {
        let Some((name, arguments)) = words.split_first() else { return };
        let operand = arguments.iter().find(|word| *word == "-" || !word.starts_with('-'));
        match (name.as_str(), operand.map(String::as_str)) {
            ("cd", None) => self.move_to("~"),
            ("cd", Some("-")) | ("pushd", None) | ("popd", _) => self.forget_folder(),
            ("cd" | "pushd", Some(folder)) => self.move_to(folder),
            _ if words.iter().any(|word| word.starts_with("HOME="))
                && (name == "export" || words.iter().all(|word| word.contains('='))) =>
            {
                self.home = None;
            }
            _ => {}
        }
    }

    pub fn move_to(&mut self, word: &str) {
        let is_known = |folder: &PathBuf| folder.as_os_str().len() <= LONGEST_FOLDER && !word.contains('*');
        self.folder = self.resolve(word).filter(is_known);
    }

    pub fn forget_folder(&mut self) {
        self.folder = None;
    }

    /// `~` and `$HOME` count even where no shell would expand them: the intent is the same.
    pub fn resolve(&self, word: &str) -> Option<PathBuf> {
        let (first, rest) = word.split_once('/').unwrap_or((word, ""));
        let (start, rest) = if let Some(user) = first.strip_prefix('~') {
            let is_owner = self.places.owner_home.file_name().is_some_and(|name| name == user);
            (if is_owner { self.places.owner_home } else { self.home.filter(|_| user.is_empty())? }, rest)
        } else if let Some(variable) = first.strip_prefix('$') {
            let braced = variable.strip_prefix('{').and_then(|variable| variable.strip_suffix('}'));
            match braced.and_then(|name| name.split([':', '?']).next()).unwrap_or(variable) {
                "HOME" => (self.home?, rest),
                "PWD" => (self.folder.as_deref()?, rest),
                "FREEANIMA_HOME" => (self.places.habitat_home, rest),
                _ => return None,
            }
        } else if first.is_empty() {
            (Path::new("/"), word.strip_prefix('/')?)
        } else {
            (self.folder.as_deref()?, word)
        };
        let mut path = start.to_owned();
        for part in Path::new(rest).components() {
            match part {
                Component::Normal(name) => path.push(name),
                Component::ParentDir => _ = path.pop(),
                _ => {}
            }
        }
        Some(path)
    }

    /// The name of the installed program that `word` runs. A project's own `./shutdown` is not one.
    pub fn program<'w>(&self, word: &'w str) -> Option<&'w str> {
        let Some((_, name)) = word.rsplit_once('/') else { return Some(word) };
        let path = self.resolve(word)?;
        let folder = path.parent()?;
        let is_installed = (folder.ends_with("bin") || folder.ends_with("sbin"))
            && (!folder.starts_with(self.places.workdir) || system_tree(folder).is_some());
        is_installed.then_some(name)
    }

    pub fn protected(&self, word: &str) -> Option<Place> {
        let braced = word.split_once('{').and_then(|(head, rest)| Some((head, rest.split_once('}')?)));
        match braced {
            Some((head, (choices, tail))) if choices.contains(',') && word.len() <= LONGEST_BRACED_WORD => {
                choices.split(',').find_map(|choice| self.place_of(&format!("{head}{choice}{tail}")))
            }
            _ => self.place_of(word),
        }
    }

    fn place_of(&self, word: &str) -> Option<Place> {
        let Places { owner_home, habitat_home, workdir } = *self.places;
        let written = self.resolve(word)?;
        let path = written.ancestors().find(|path| !EVERYTHING.iter().any(|glob| path.ends_with(glob)))?;
        if path == Path::new("/") {
            return Some(Place::Root);
        }
        // The jail has a `/tmp` of its own, even when the owner's home is in the real one.
        if owner_home.starts_with(path) && path != Path::new("/tmp") {
            return Some(Place::OwnersHome);
        }
        if path.starts_with(habitat_home) {
            return Some(Place::HabitatHome);
        }
        let is_workdirs_content = path == workdir && path != written;
        let tree = system_tree(path).filter(|tree| path == *tree || !workdir.starts_with(tree));
        let folder =
            tree.or_else(|| SYSTEM_FOLDERS.split(' ').map(Path::new).find(|folder| path == *folder))?;
        (!is_workdirs_content).then(|| Place::System(folder.to_owned()))
    }
}

fn system_tree(path: &Path) -> Option<&'static Path> {
    SYSTEM_TREES.split(' ').map(Path::new).find(|tree| path.starts_with(tree))
}
