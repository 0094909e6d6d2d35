//! Keys outside the headers, the shape of a placeholder, and tokens that a host issues.

use habitat_tests::network::{Network, SECRET_TAIL};
use habitat_tests::{assert_has, assert_lacks};

use super::residue::assert_only_the_runner_has;

const KEYED: &str = "https://api.example.test/keyed";

#[test]
fn a_key_is_swapped_in_a_query_a_path_or_a_body_once_the_owner_has_followed_the_denial() {
    let network = Network::new();
    let json = r#"--json "{\"api_key\": \"$TOKEN\", \"text\": \"$TOKEN\"}""#;
    for (words, flags) in [
        (format!("{KEYED}?key=$TOKEN"), "--query key"),
        (format!("{KEYED}/bot$TOKEN/send"), "--in-path"),
        (format!("-d a=1 -d api_key=$TOKEN {KEYED}"), "--body-field api_key"),
        (format!("{} {KEYED}", json.replace(r#", \"text\": \"$TOKEN\""#, "")), "--body-field api_key"),
    ] {
        let id = network.add_item("token", "--host api.example.test");
        let script = format!("curl -sS --http1.1 {words}; curl -sS --http2 {words}");
        let refused = network.run("--secret token", &script);
        assert_has(&refused.stderr, &format!("`anima vault edit {id} {flags}`"));
        assert_eq!(refused.ok(), "unauthorized\nunauthorized");
        network.shell(&format!("anima vault edit {id} {flags}")).ok();
        assert_eq!(network.run("--secret token", &script).ok(), "welcome\nwelcome");
        assert_eq!(network.denied(), [""; 0]);
        assert_lacks(network.anima(&["audit", "export"]).ok(), SECRET_TAIL);
        network.anima(&["vault", "rm", "token", "--yes"]).ok();
    }
    // Neither another field nor another host gets it, and a body of no stated length is swapped too.
    network.add_item("token", "--host api.example.test --query key --in-path --body-field api_key");
    network.set_rules("{allow: [{host: other.example.test, paths: ['/*']}]}");
    let script = format!(
        "curl -sS {json} -H Transfer-Encoding:chunked --http1.1 https://api.example.test/note
        curl -sS {json} https://other.example.test/keyed/bot$TOKEN?key=$TOKEN"
    );
    assert_eq!(network.run("--secret token", &script).ok(), "ok\nunauthorized");
    assert_eq!(network.logged_field("body", "text")[0].matches(SECRET_TAIL).count(), 1);
}

#[test]
fn a_placeholder_has_the_shape_of_its_token_and_works_without_a_scheme() {
    let network = Network::new();
    let value = format!("ghp_{}", "aB3x".repeat(9));
    network.anima_with_input(&["vault", "add", "token", "--host", "api.example.test"], &*value).ok();
    let script = r#"echo $TOKEN; curl -sS -H "Authorization: $TOKEN" https://api.example.test/"#;
    let shown = network.run("--secret token", script).ok();
    let placeholder = shown.lines().next().unwrap().strip_prefix("ghp_").unwrap();
    assert!(
        placeholder.len() == 36 && placeholder.bytes().all(|byte| byte.is_ascii_alphanumeric()),
        "{shown}"
    );
    assert_eq!(network.last_request()["headers"]["authorization"], value);
}

#[test]
fn a_token_that_a_host_issues_is_brokered_in_turn() {
    let network = Network::new();
    network.add_item("token", "--host auth.example.test --host api.example.test --body-field client_secret");
    let script = r#"
        member() { tee -a /tmp/replies | node -p "JSON.parse(fs.readFileSync(0)).$1"; }
        use() { TOKEN=$1 with_token https://${2:-api}.example.test/by-token; }
        oauth=https://auth.example.test/oauth/token
        use $(curl -sSu ada:$TOKEN 'https://auth.example.test/v2/token?service=registry' | member token)
        use $(curl -sSu ada:$TOKEN --compressed -d grant_type=client_credentials $oauth | member access_token)
        again=$(curl -sS -d client_secret=$TOKEN $oauth | member refresh_token)
        last=$(curl -sS -d refresh_token=$again $oauth | member access_token); use $last; use $last other; echo $last > old"#;
    let expected = "welcome <***>\n".repeat(3) + "unauthorized";
    assert_eq!(network.run("--secret token --allow-host other.example.test", script).ok(), expected);
    let later = "TOKEN=$(cat old) with_token https://api.example.test/by-token";
    assert_eq!(network.run("--secret token", later).ok(), "unauthorized");
    // Every token of these hosts starts with that word, which the command's own text does not have.
    assert_only_the_runner_has(&network, "token", &script.replace("use $last other;", ""), "issued/");
}
