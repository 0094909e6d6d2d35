//! `anima chat`.

use habitat_tests::{assert_has, assert_lacks, wait_until};
use serde_json::json;

use super::{shell, told, with_a_model};
use crate::approvals::terminal::Running;

const MASTER: &str = "correct horse 3f9a1c77";

#[test]
fn at_a_terminal_it_streams_asks_in_place_and_stops() {
    let network = with_a_model();
    network.add_secret("publish", "publish-value-5e81c0");
    network.anima_with_input(&["vault", "passwd"], MASTER).ok();
    let mut chat = Running::on_a_terminal(&network, "anima chat");
    // The escape keeps the terminal's echo from matching the model's reply.
    chat.reply("you: ", r#"{"say": "so f\u0061r\u001b[2J", "hangs": true}"#);
    chat.reply(r"so far\u{1b}[2J", "/stop");
    chat.expect("stopping");
    chat.expect("anima: stopped");

    let call = json!(["terminal_run", { "command": "touch ran", "secrets": [{ "id": "publish" }] }]);
    chat.reply(
        "you: ",
        &format!(
            "a paste\n/usr/bin is in it\n{}",
            json!({ "calls": [call, shell("touch began; sleep 600")] })
        ),
    );
    assert_has(chat.expect("Allow? "), "a job's agent asks to use \"publish\"");
    assert!(!network.has("ran"));
    chat.press("y\n");
    wait_until("both commands", || network.has("ran") && network.has("began"));
    assert_has(&told(&network, "user")[0], "\n\na paste\n/usr/bin is in it\n{");
    chat.press("\x03");
    chat.expect("anima: stopped");

    chat.reply("you: ", "/unlock\ntyped too early");
    chat.reply_unseen(&network, "Master password: ", MASTER);
    chat.expect("is unlocked for");
    chat.reply("you: ", "/lock");
    chat.expect("the User library is locked");
    chat.expect("you: ");
    chat.press("\x04");
    assert_eq!(chat.status(), Some(0));
    assert_lacks(chat.screen(), MASTER);
    assert_eq!(network.anima(&["job", "show", "1", "--json"]).json()["message_count"], 1);
}

#[test]
fn no_command_and_no_master_password_becomes_a_message() {
    let network = with_a_model();
    network.anima_with_input(&["vault", "passwd"], MASTER).ok();
    let lines = format!(
        "/help\n/unlcok\n{MASTER}\n /unlock {MASTER}\n/unlock\nnot the password\n/unlock\n{MASTER}\n/lock\n/stop\n{{}}\n"
    );
    let ran = network.anima_with_input(&["chat"], lines);
    let mut notices = ran.stderr.lines();
    for said in [
        "there is no such command",
        "that is the master password, and was not sent",
        "type /unlock alone",
        "unlocking",
        "the master password is wrong",
        "unlocking",
        "is unlocked for",
        "locking",
        "is locked",
        "the model is not working",
    ] {
        assert_has(notices.next().unwrap(), said);
    }
    assert_eq!((ran.status, ran.stdout.lines().count(), ran.stdout.lines().last()), (1, 8, Some("done")));
    assert_eq!((network.logged("chat").len(), told(&network, "user")), (1, vec!["{}".to_owned()]));
    assert_lacks(network.anima(&["audit", "export"]).ok() + &ran.stdout + &ran.stderr, MASTER);
}

#[test]
fn a_mask_narrows_the_conversation_and_a_new_one_starts_afresh() {
    let network = with_a_model();
    let write = |path| json!({ "calls": [["file_write", { "path": path, "content": "" }]] });
    let background = json!({ "calls": [["terminal_run", { "command": "sleep 600", "background": true }]] });
    let lines = format!(
        "{}\n/mask reading\n/tools\n{}\n/new\n/mask\n{}\n{background}",
        write("a"),
        write("b"),
        write("c")
    );
    let ran = network.anima_with_input(&["chat"], lines);
    assert_has(&ran.stderr, "the mask is reading");
    assert_has(&ran.stderr, "there is no mask");
    assert_has(ran.ok(), "\nfile_read file_search\n> file_write b\n! file_write has failed: blocked");
    assert_eq!(["a", "b", "c"].map(|path| network.has(path)), [true, false, true]);
    let prompts = |request: &serde_json::Value| {
        request["body"]["messages"].to_string().matches(r#""role":"user""#).count()
    };
    assert_eq!(Vec::from_iter(network.logged("chat").iter().map(prompts)), [1, 1, 2, 2, 1, 1, 2, 2]);
    assert_eq!(network.anima(&["service", "status", "--json"]).json()["running_calls"], 0);
}
