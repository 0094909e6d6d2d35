use super::*;
use crate::secrets::catalogue::SecretKind;
use crate::secrets::view::View;

#[test]
fn a_state_of_format_1_opens_whole() {
    let stored = include_bytes!("../../../../tests/fixtures/guard-1/state");
    let (mut state, records) =
        decode::<(State, Vec<(OsString, Record)>)>(stored.strip_prefix(b"habitat guard 1\n").unwrap())
            .unwrap();
    let envrc = Path::new("/var/tmp/owner/project/.envrc");
    assert_eq!(state.before[envrc].node.text(), Some("mine\n"));
    assert_eq!(state.holds.in_copy(envrc).unwrap().change.wanted.node.text(), Some("planted\n"));
    assert_eq!(
        state.open.redact("OWN_KEY=own\nKEY=a", SecretKind::Variables).text,
        "OWN_KEY=own\nKEY=anima-stand-in-for-KEY"
    );
    let views = Vec::from_iter(records.iter().map(|(_, record)| (record.kind, record.view)));
    let (variables, script, config) =
        (Some(SecretKind::Variables), Some(SecretKind::Script), Some(SecretKind::GitConfig));
    assert_eq!(views, [(variables, View::StandIns), (script, View::Whole), (config, View::Whole)]);
}
