//! The browser's jail. It is given secrets, so nothing that a command can write is in it.

use std::ffi::OsString;

use habitat_api::Fault;
use habitat_policy::principal::Principal;
use habitat_policy::profiles::Profile;
use habitat_policy::request::{CallRequest, PlannedCall};
use habitat_protocol::call::{BROWSER_PROFILE, Driver};

use super::Browser;

const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/run/current-system/sw/bin";
const KEPT_VARIABLES: [&str; 3] = ["LANG", "LANGUAGE", "TZ"];

/// Chromium wants its control channel on descriptors 3 and 4. Its home is in memory, as its profile is.
const START: &str = r#"
for program in chromium chromium-browser google-chrome-stable; do
    command -v $program > /dev/null && HOME=/tmp exec $program "$@" 3<&0 4>&1 < /dev/null >&2
done
echo "there is no Chromium in $PATH; install your system's package" >&2
exit 127"#;

const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    "--window-size=1280,900",
    "--disable-gpu",
    "--log-level=3",
    // Its own sandbox needs the namespaces that the jail refuses.
    "--no-sandbox",
    // Without that sandbox they would protect little. With all frames in one process, none can hide from a check.
    "--disable-site-isolation-trials",
    // The rest keeps it from calling its makers, and from storing what is typed.
    "--component-updater=url-source=about:blank",
    "--disable-background-networking",
    "--disable-component-extensions-with-background-pages",
    "--disable-component-update",
    "--disable-crash-reporter",
    "--disable-default-apps",
    "--disable-domain-reliability",
    "--disable-extensions",
    "--disable-features=IsolateSandboxedIframes,AutofillServerCommunication,MediaRouter,NetworkTimeServiceQuerying,\
     OptimizationHints,Translate,WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup",
    "--disable-sync",
    "--no-first-run",
    "--password-store=basic",
    "about:blank",
];

impl Browser {
    pub(super) async fn plan(&self, who: &Principal, profile: &Profile) -> Result<PlannedCall, Fault> {
        self.machine.require_full_jail("the browser")?;
        let folder = format!("--user-data-dir={BROWSER_PROFILE}");
        let argv = ["sh", "-c", START, "sh", &folder].into_iter().chain(FLAGS.iter().copied());
        let request = CallRequest::long_lived(vec![argv.map(OsString::from).collect()]);
        let mut planned = self.planner.plan(who, profile, request).await?;
        let jail = &mut planned.jail;
        (jail.driver, jail.without_workspace) = (Some(Driver::Browser), true);
        (jail.profile_grants, jail.owner_grants, jail.network.publish, jail.network.host_sockets) =
            Default::default();
        jail.env.retain(|(name, _)| KEPT_VARIABLES.contains(&name.as_str()));
        jail.env.push(("PATH".to_owned(), SYSTEM_PATH.to_owned()));
        Ok(planned)
    }
}
