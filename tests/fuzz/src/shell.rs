//! The reading of command lines. Nothing is run.

use habitat_policy::destructive::{Places, check};

/// Any text gets a verdict. Quoted, it is harmless, and hides nothing that follows it.
pub fn commands(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let places = Places {
        owner_home: "/home/owner".as_ref(),
        habitat_home: "/home/owner/.anima".as_ref(),
        workdir: "/home/owner/project".as_ref(),
    };
    let as_script = |script: &str| check(&["bash", "-c", script].map(String::from), &places);
    for verdict in [as_script(text), check(&shlex::split(text).unwrap_or_default(), &places)] {
        assert!(verdict.err().is_none_or(|message| message.starts_with("blocked: ")));
    }
    if let Ok(quoted) = shlex::try_quote(text) {
        assert_eq!(as_script(&format!("echo {quoted}")), Ok(()));
        assert!(as_script(&format!("echo {quoted}; reboot")).is_err());
    }
}
