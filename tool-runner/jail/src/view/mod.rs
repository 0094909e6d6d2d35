//! Decides which of the host's paths a call sees. Both kinds of jail are built from the result.

mod credentials;
mod devices;
pub mod path_rules;
mod toolchains;
mod worktrees;

use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};
use habitat_api::Access;
use habitat_api::path::is_within;
use habitat_protocol::call::{JailPlan, PathGrant};
use habitat_protocol::home::{Home, check_workspace, is_kernel_folder};

pub use self::credentials::is_confirmed;
use crate::resolve::{Link, Resolved, resolve};
use crate::settings::{CarriedFile, Settings};
use crate::system::is_system;

pub struct View {
    /// Real paths, parents first. None is already covered by another grant or by the system folders.
    pub granted: Vec<PathGrant>,
    /// The links that lead to the granted paths, which the jail recreates.
    pub links: Vec<Link>,
    /// Paths that must stay hidden although a folder above them is visible.
    pub withheld: Vec<PathBuf>,
    /// Credential files, and links to them, in writable folders. They must not be moved or removed, or the next call
    /// would not recognise them.
    pub pinned: Vec<PathBuf>,
    /// The host's sockets that the call may reach, without links.
    pub sockets: Vec<PathBuf>,
    /// The `.git` files of the repository's other worktrees, where the jail does not show the real ones.
    pub other_worktrees: Vec<PathBuf>,
    /// The granted devices, without links.
    pub devices: Vec<PathBuf>,
}

impl View {
    pub fn of(
        plan: &JailPlan,
        home: &Home,
        system_secrets: &[PathBuf],
        settings: &[&Settings],
    ) -> anyhow::Result<Self> {
        let mut builder =
            Builder { plan, home, writable: Vec::new(), granted: Vec::new(), links: Vec::new() };
        builder.add_requested()?;
        let requested = Vec::from_iter(builder.granted.iter().map(|grant| grant.path.as_path()));
        let found = credentials::withheld_from(plan, &requested);
        builder.granted.retain(|grant| !found.files.iter().any(|file| grant.path.starts_with(file)));
        let is_requested =
            |path: &&PathBuf| builder.granted.iter().any(|grant| path.starts_with(&grant.path));
        let credentials = Vec::from_iter(found.files.iter().filter(is_requested).cloned());
        toolchains::add(&mut builder);
        settings.iter().for_each(|settings| builder.add_named_by(settings));
        let devices = devices::find(&mut builder)?;
        builder.add_home_and_workdir_links();
        let sockets = builder.find_sockets()?;
        let other_worktrees = builder.find_other_worktrees();
        let Builder { mut granted, links, .. } = builder;
        granted.sort_by(|a, b| a.path.cmp(&b.path).then(b.access.cmp(&a.access)));
        let mut view = Self {
            granted: Vec::new(),
            links,
            withheld: Vec::new(),
            pinned: Vec::new(),
            sockets,
            other_worktrees,
            devices,
        };
        for grant in granted {
            if access(plan, &view.granted, &grant.path).map(|(access, _)| access) < Some(grant.access) {
                view.granted.push(grant);
            }
        }
        view.other_worktrees.retain(|path| access(plan, &view.granted, path).is_none());
        view.links.retain(|link| access(plan, &view.granted, &link.path).is_none());
        let secrets = system_secrets.iter().cloned().chain(toolchains::credentials(plan)).chain(credentials);
        let files = settings.iter().flat_map(|settings| settings.files());
        let with_secrets = files.filter(|file| file.has_secrets).map(|file| &file.real);
        let in_settings = (with_secrets.chain(settings.iter().flat_map(|settings| settings.withheld())))
            .filter(|path| !is_confirmed(plan, path) && !credentials::is_in_workspace(plan, path));
        let secrets = secrets.chain(in_settings.cloned());
        view.withheld = (secrets.chain([home.path().to_owned()]))
            .filter(|path| access(plan, &view.granted, path).is_some() && !plan.workspace.starts_with(path))
            .collect();
        view.pinned =
            found.files.into_iter().chain(found.links).filter(|path| view.is_writable(plan, path)).collect();
        if plan.without_workspace && view.shows(plan, &plan.workspace) {
            view.withheld.push(plan.workspace.clone());
        }
        Ok(view)
    }

    /// Where the jail needs a copy of a settings file. `None` if it has the real file there.
    pub fn place_of<'a>(&self, plan: &JailPlan, file: &'a CarriedFile) -> Option<&'a Path> {
        let has_links =
            self.shows(plan, &file.path) || self.links.iter().any(|link| file.path.starts_with(&link.path));
        let path = if has_links { &file.real } else { &file.path };
        (!self.shows(plan, path) || self.withheld.contains(path)).then_some(path)
    }

    /// Whether `path` is granted as a cache that a toolchain downloads into.
    pub fn has_downloads_at(&self, path: &Path) -> bool {
        self.granted.iter().any(|grant| grant.path == path && grant.rule == toolchains::DOWNLOADS)
    }

    pub fn is_writable(&self, plan: &JailPlan, path: &Path) -> bool {
        matches!(access(plan, &self.granted, path), Some((Access::Write, _)))
    }

    /// Whether the jail shows the host's own file or folder at `path`.
    pub fn shows(&self, plan: &JailPlan, path: &Path) -> bool {
        access(plan, &self.granted, path).is_some()
    }
}

/// What may be done with the real `path`, and by which rule. The deepest grant decides.
pub fn access<'a>(plan: &JailPlan, granted: &'a [PathGrant], path: &Path) -> Option<(Access, &'a str)> {
    if let Some(grant) = granted.iter().rev().find(|grant| is_within(path, &grant.path)) {
        return Some((grant.access, &grant.rule));
    }
    is_system(path, &plan.owner_home).then_some((Access::Read, "system folders are readable"))
}

struct Builder<'a> {
    plan: &'a JailPlan,
    home: &'a Home,
    /// The writable folders, in which a command may have planted a link.
    writable: Vec<PathBuf>,
    granted: Vec<PathGrant>,
    links: Vec<Link>,
}

impl Builder<'_> {
    /// Adds the workspace, and the paths that the profile and the owner grant. A missing path grants nothing.
    fn add_requested(&mut self) -> anyhow::Result<()> {
        let plan = self.plan;
        let own = [
            (Some(&plan.workspace), "the workspace"),
            (plan.repository.as_ref(), "the workspace's repository"),
        ];
        let own = own.into_iter().filter_map(|(path, rule)| {
            let grant =
                PathGrant { path: path?.clone(), access: Access::Write, rule: format!("it is in {rule}") };
            Some((Resolved { real: grant.path.clone(), links: Vec::new() }, grant))
        });
        let found = |grant: &PathGrant| Some((resolve(&grant.path)?, grant.clone()));
        let asked: Vec<_> = own
            .chain(plan.profile_grants.iter().filter_map(found))
            .chain(plan.owner_grants.iter().filter_map(found).filter(|(place, _)| place.links.is_empty()))
            .collect();
        let writable = asked.iter().filter(|(_, grant)| grant.access == Access::Write);
        self.writable = writable.map(|(place, _)| place.real.clone()).collect();
        // With `without_workspace` the workspace is not mounted. It still counts as writable, since other calls can plant
        // links there.
        let left_out = if plan.without_workspace { 1 + usize::from(plan.repository.is_some()) } else { 0 };
        for (place, grant) in asked.into_iter().skip(left_out) {
            if self.may_be_planted(&place) {
                continue;
            }
            let name = place.real.display();
            if grant.access == Access::Write {
                check_workspace(&place.real, &plan.owner_home, self.home).map_err(|problem| {
                    anyhow!("{name} cannot be made writable: as a workspace, {problem}")
                })?;
            }
            ensure!(!self.is_never_granted(&place.real), "{name} cannot be granted; name a narrower path");
            self.add(place, grant.access, grant.rule);
        }
        Ok(())
    }

    fn add_named_by(&mut self, settings: &Settings) {
        for named in settings.named() {
            if let Some(place) = self.find(&named.path).filter(|place| place.real == named.real) {
                self.add(place, Access::Read, "your settings name it");
            }
        }
    }

    /// Resolves the granted host sockets. A missing one is skipped.
    fn find_sockets(&mut self) -> anyhow::Result<Vec<PathBuf>> {
        let mut sockets = Vec::new();
        for place in self.plan.network.host_sockets.iter().filter_map(|path| resolve(path)) {
            ensure!(
                !self.is_never_granted(&place.real),
                "{} cannot be granted as a host socket",
                place.real.display()
            );
            if !self.may_be_planted(&place) && !sockets.contains(&place.real) {
                sockets.push(place.real);
                self.add_links(place.links);
            }
        }
        Ok(sockets)
    }

    fn find_other_worktrees(&mut self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for place in worktrees::git_files(self.plan).filter(|_| !self.plan.without_workspace) {
            if !self.is_never_granted(&place.real) && !self.may_be_planted(&place) {
                files.push(place.real);
                self.add_links(place.links);
            }
        }
        files
    }

    /// Recreates the links in the owner's `HOME` and `PWD`, so that those paths work in the jail. They grant nothing.
    fn add_home_and_workdir_links(&mut self) {
        let plan = self.plan;
        for (name, real) in [("HOME", &plan.owner_home), ("PWD", &plan.workspace)] {
            let place = plan.variable(name).map(Path::new).filter(|path| path != real).and_then(resolve);
            self.add_links(
                place.filter(|place| place.real.starts_with(real)).map_or(Vec::new(), |place| place.links),
            );
        }
    }

    /// Resolves a path that is granted by convention, such as a toolchain. Returns `None` if granting it is not safe.
    fn find(&self, path: &Path) -> Option<Resolved> {
        resolve(path).filter(|place| {
            !self.may_be_planted(place)
                && !self.writable.iter().any(|folder| is_within(&place.real, folder))
                && !self.is_never_granted(&place.real)
                && [&self.plan.owner_home, self.home.path(), Path::new("/tmp"), Path::new("/var/tmp")]
                    .iter()
                    .all(|withheld| !is_within(withheld, &place.real))
        })
    }

    fn may_be_planted(&self, place: &Resolved) -> bool {
        place.links.iter().any(|link| self.writable.iter().any(|folder| link.path.starts_with(folder)))
    }

    fn is_never_granted(&self, path: &Path) -> bool {
        path.parent().is_none() || is_within(path, self.home.path()) || is_kernel_folder(path)
    }

    fn add(&mut self, place: Resolved, access: Access, rule: impl Into<String>) {
        self.granted.push(PathGrant { path: place.real, access, rule: rule.into() });
        self.add_links(place.links);
    }

    fn add_links(&mut self, links: Vec<Link>) {
        for link in links {
            if !self.links.contains(&link) {
                self.links.push(link);
            }
        }
    }
}
