//! Denials for a program on `PATH` that is a link to a path outside the jail.

use std::ffi::OsString;
use std::path::Path;

use habitat_api::path::tidy;
use habitat_api::{Denial, DenialKind};
use habitat_protocol::call::JailPlan;

const MAX_WORDS: usize = 256;

/// Runs inside the jail, so it cannot reveal whether the link's target exists on the host.
pub fn of_linked_programs(plan: &JailPlan, argv: &[OsString]) -> Vec<Denial> {
    let line = argv.join(" ".as_ref()).to_string_lossy().into_owned();
    let words = line.split(|letter: char| letter.is_whitespace() || ";&|()".contains(letter));
    let folders: Vec<_> = plan.variable("PATH").unwrap_or_default().split(':').map(Path::new).collect();
    let denial = |link: &Path| {
        let target = tidy(&link.parent()?.join(link.read_link().ok().filter(|_| !link.exists())?));
        let folder = target.parent()?;
        let installation = if folder.ends_with("bin") { folder.parent()? } else { folder };
        Some(Denial {
            kind: DenialKind::Read,
            target: target.to_str()?.to_owned(),
            reason: "a program on PATH is a link to it, and it is outside what the jail may use".to_owned(),
            fix: format!(
                "the owner can run `anima allow {}`",
                shlex::try_quote(installation.to_str()?).ok()?
            ),
        })
    };
    let mut names = words.filter(|word| !word.is_empty() && !word.contains('/')).take(MAX_WORDS);
    Vec::from_iter(names.find_map(|name| folders.iter().find_map(|folder| denial(&folder.join(name)))))
}
