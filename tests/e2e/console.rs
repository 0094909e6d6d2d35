//! What the service does for the console. Its pages are tested in a browser, from `habitat-gateway/web/tests`.

use habitat_tests::{Http, Owner, assert_has, on_both_stores, wait_until};
use serde_json::{Value, json};

fn code(owner: &Owner) -> Value {
    let link = owner.anima(&["console", "--no-open"]).ok();
    json!({ "code": link.split_once("/web/#code=").unwrap().1 })
}

fn column(list: Value, key: &str) -> Vec<Value> {
    list["items"].as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

#[test]
fn a_code_gives_one_token_and_is_none_itself() {
    let owner = Owner::new();
    let (url, code) = (owner.serve(), code(&owner));
    let without_token = Http::new(url.clone(), code["code"].as_str().unwrap().to_owned());
    without_token.get("status/get").fails(401);
    without_token.post("console/signIn", json!({ "code": owner.http(&[]).token })).fails(401);
    let made = without_token.post("console/signIn", code.clone()).ok();
    assert_has(without_token.post("console/signIn", code).fails(401), "anima console");
    assert!(made["token"]["expires_at"].is_string());
    let console = Http::new(url, made["plaintext"].as_str().unwrap().to_owned());
    assert_eq!(console.shell("pwd")["text"], format!("{}\n", owner.workspace.display()));
}

#[test]
fn the_browser_gets_a_private_file_and_no_code_in_its_arguments() {
    let mut owner = Owner::new();
    owner.write(owner.habitat.join("config.yaml"), "http: {port: 0}\n");
    owner.write(
        "../browser",
        "#!/bin/sh\necho \"$* $(stat -c %a \"$1\")\" > ~/seen.new && mv ~/seen.new ~/seen\n",
    );
    owner.shell("chmod +x ../browser").ok();
    owner.set_env("BROWSER", owner.home.join("src/browser").display().to_string());
    // Until now the service has no listener.
    owner.jailed("true").ok();
    let link = owner.anima(&["console"]).ok();
    wait_until("the browser to run", || owner.has(owner.home.join("seen")));
    let page = owner.habitat.join("run/console.html");
    assert_eq!(owner.read(owner.home.join("seen")), format!("{} 600\n", page.display()));
    assert_has(owner.read(page), &link);
}

#[test]
fn the_process_list_is_the_kernels() {
    let owner = Owner::new();
    let admin = owner.http(&["--subject-id", "1"]);
    let id =
        admin.call("terminal_run", json!({ "command": "sleep 1000", "background": true }))["call_id"].clone();
    let find = |role: &str| {
        let list = admin.get("processes/list").ok();
        list["items"]
            .as_array()
            .unwrap()
            .iter()
            .find(|one| one["role"] == role || one["title"] == role)
            .cloned()
    };
    wait_until("the command to show", || find("sleep").is_some());
    let (command, warden) = (find("sleep").unwrap(), find("warden").unwrap());
    assert_eq!(json!([command["call"], command["depth"]]), json!([id, 3]));
    assert_has(command["confinement"].to_string(), "namespaces");
    assert_eq!(warden["pid"], owner.process("warden").pid);
    assert_eq!(warden["confinement"], json!(["no-capabilities", "no-new-privs", "seccomp"]));
    assert_eq!(column(admin.get("audit/running").ok(), "id"), [id]);
    assert_eq!(owner.http(&[]).get("audit/running").ok()["items"], json!([]));
}

fn calls_are_counted_and_only_ones_own_commands_are_told(owner: Owner) {
    let (admin, agent) = (owner.http(&["--subject-id", "1"]), owner.http(&[]));
    let elsewhere = json!({ "command": "echo refused", "workdir": "/" });
    let ids = [admin.shell("echo owner"), agent.shell("echo agent"), agent.call("terminal_run", elsewhere)];
    assert_eq!(ids[2]["result"]["status"], "refused");
    let route = format!("audit/commands?ids={}", ids.map(|call| call["call_id"].to_string()).join(","));
    assert_eq!(column(admin.get(&route).ok(), "command").len(), 3);
    assert_eq!(column(agent.get(&route).ok(), "command"), ["echo agent", "echo refused"]);
    assert_has(agent.get("audit/commands?ids=1,x").fails(400), "1 to 200 numbers");
    let counts = admin.get("audit/counts?step_seconds=3600&steps=5").ok();
    let sum = |key| column(counts.clone(), key).iter().filter_map(Value::as_u64).sum::<u64>();
    assert_eq!((column(counts.clone(), "at").len(), sum("calls"), sum("denied")), (5, 3, 1));
    assert_has(admin.get("audit/counts?steps=0").fails(400), "1 to 1000");
}

fn an_import_is_stored_whole_or_not_at_all(owner: Owner) {
    let http = owner.http(&["--scope", "vault"]);
    let item = |title: &str| json!({ "title": title, "secrets": { "password": "a-value" } });
    http.post("vault/import", json!({ "agent": [item("first"), item("163")] })).fails(400);
    assert_eq!(http.get("vault/list").ok()["items"], json!([]));
    http.post("vault/import", json!({ "agent": [item("first"), item("second")] })).ok();
    assert_eq!(column(http.get("vault/list").ok(), "fields"), [json!(["password"]), json!(["password"])]);
    assert_eq!(owner.anima(&["vault", "get", "second"]).ok(), "a-value");
}

#[test]
fn only_the_owners_token_supplies_a_secret() {
    let owner = Owner::new();
    let (agent, admin) = (owner.http(&["--scope", "full"]), owner.http(&["--subject-id", "1"]));
    std::thread::scope(|threads| {
        threads.spawn(|| agent.call("secret_request", json!({ "title": "npm", "reason": "to publish" })));
        let waiting = || column(admin.get("approvals/list").ok(), "id");
        wait_until("the request", || !waiting().is_empty());
        let body =
            json!({ "id": waiting()[0], "item": { "title": "npm", "secrets": { "password": "a-value" } } });
        assert_has(agent.post("approvals/supply", body.clone()).fails(403), "cannot decide");
        assert_eq!(admin.post("approvals/supply", body).ok()["item"]["has_agents_title"], true);
    });
}

#[test]
fn a_lease_is_its_tokens_and_ends_with_the_lock() {
    let owner = Owner::new();
    let [page, other] = [(); 2].map(|()| owner.http(&["--scope", "vault"]));
    owner.anima_with_input(&["vault", "passwd"], "correct horse 3f9a1c77").ok();
    let state = || page.post("vault/crypto/get", json!({})).ok();
    page.post("vault/openings/offer", json!({ "salt": "AAAA" })).fails(409);
    let lease = page.post("vault/openings/offer", json!({ "salt": state()["config"]["salt"] })).ok();
    other.post("vault/openings/answer", lease.clone()).fails(404);
    wait_until("a page that never asks to lapse", || state()["unlocked"] == false);
    std::thread::scope(|threads| {
        threads.spawn(|| page.post("vault/openings/answer", lease.clone()).ok());
        wait_until("the page to count", || state()["unlocked"] == true);
        assert_has(owner.anima(&["vault", "lock"]).stderr, "is locked");
    });
    assert_eq!(state()["unlocked"], false);
    assert_has(page.post("vault/openings/answer", lease).fails(409), "forget its key");
}

#[test]
fn no_listing_lets_a_callers_text_control_the_terminal() {
    let owner = Owner::new();
    let (http, hostile) = (owner.http(&[]), "<b>\u{1b}]0;x\u{7}\u{9b}2J\u{202e}");
    let item = json!({ "title": "<b>\u{202e}", "username": hostile, "secrets": { "password": "a-value" } });
    http.text("vault_create", item);
    let call = http.shell(&format!("echo '{hostile}'"))["call_id"].to_string();
    let job = owner.anima(&["job", "submit", "--", "echo", hostile]).ok();
    owner.anima(&["job", "wait", &job]).ok();
    for words in
        [&["vault", "list"][..], &["vault", "show", "1"], &["audit", "show", &call], &["job", "show", &job]]
    {
        let shown = owner.anima(words).ok();
        assert_has(&shown, "<b>");
        assert!(!shown.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}']), "{words:?}: {shown:?}");
    }
}

on_both_stores!(
    calls_are_counted_and_only_ones_own_commands_are_told,
    an_import_is_stored_whole_or_not_at_all,
);

#[test]
fn only_an_owners_full_token_submits_a_job_as_the_owner() {
    let (owner, job) = (Owner::new(), json!({ "command": "true" }));
    for flags in [&["--scope", "full"][..], &["--subject-id", "1", "--scope", "submit"]] {
        owner.http(flags).post("jobs/submitAsOwner", job.clone()).fails(403);
    }
    let console = owner.http(&["--subject-id", "1"]);
    assert_eq!(console.post("jobs/submitAsOwner", job).ok()["principal"], "owner");
    console.post("jobs/submitAsOwner", json!({ "command": "true", "profile": "another" })).fails(403);
}

#[test]
fn a_running_call_is_stopped_with_the_admin_scope_and_no_other() {
    let owner = Owner::new();
    let (agent, console) = (owner.http(&[]), owner.http(&["--subject-id", "1"]));
    let id =
        agent.call("terminal_run", json!({ "command": "sleep 300", "background": true }))["call_id"].clone();
    agent.post("processes/stop", json!({ "id": id })).fails(403);
    assert_has(console.post("processes/stop", json!({ "id": 1 })).fails(409), "no call");
    for _ in 0..2 {
        console.post("processes/stop", json!({ "id": id })).ok();
        assert_eq!(console.get(&format!("audit/get/{id}")).ok()["record"]["status"], "stopped");
    }
}

#[test]
fn commands_are_searched_in_any_case_and_only_among_ones_own() {
    let owner = Owner::new();
    let (agent, other) = (owner.http(&[]), owner.http(&[]));
    for script in ["echo Needle one", "echo hay", "echo NEEDLE two"] {
        agent.shell(script);
    }
    let found = |http: &Http, query: &str| {
        column(http.get(&format!("audit/list?command=needle&{query}")).ok(), "command")
    };
    assert_eq!(found(&agent, "limit=5"), ["echo Needle one", "echo NEEDLE two"]);
    assert_eq!(found(&agent, "limit=1&newest_first=true"), ["echo NEEDLE two"]);
    assert!(found(&other, "limit=5").is_empty());
    assert_eq!(
        owner.anima(&["audit", "list", "--command", "HAY", "--json"]).json().as_array().unwrap().len(),
        1
    );
}

#[test]
fn a_restart_keeps_the_address_until_the_settings_name_another() {
    let owner = Owner::new();
    let url = owner.serve();
    let restart =
        || owner.anima(&["service", "restart", "--json"]).json()["url"].as_str().unwrap().to_owned();
    assert_eq!([restart(), restart()], [url.as_str(); 2]);
    owner.write(owner.habitat.join("config.yaml"), "http: {host: 127.0.0.2, port: 0}\n");
    assert_has(restart(), "http://127.0.0.2:");
}

#[test]
fn a_setting_that_cannot_work_is_refused_at_once() {
    let owner = Owner::new();
    let server = |entry: Value| ("mcp_servers", json!({ "a": entry }));
    let model = |url: &str| ("llm", json!({ "base_url": url }));
    let headed = |value: &str| server(json!({ "url": "https://a.test", "headers": { "Key": value } }));
    for (wrong, cause, right) in [
        (model("a.test/v1"), "https://", model("https://a.test/v1")),
        (model("https://a.test:99999/"), "port", model("env(\"MODEL_URL\")")),
        (model("https://a.test/v1/chat/completions"), "leave out", model("http://localhost:11434/v1")),
        (
            server(json!({ "command": "npx -y server" })),
            "program alone",
            server(json!({ "command": "/opt/My Tools/server" })),
        ),
        (
            server(json!({ "url": "https://a.test", "cwd": "src" })),
            "no `cwd`",
            server(json!({ "command": "a", "cwd": "src" })),
        ),
        (headed("two\nlines"), "line end", headed("one line")),
    ] {
        let set = |(section, value): (&str, Value)| {
            owner.anima_with_input(&["config", "set", section], value.to_string())
        };
        assert_has(set(wrong).fails(1), cause);
        set(right).ok();
    }
}
