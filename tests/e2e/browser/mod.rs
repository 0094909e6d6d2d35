//! The system's Chromium, on the site of `peers/network/servers/site.js`.

mod login;
mod pages;

use std::cell::RefCell;

use habitat_tests::network::Network;
use habitat_tests::{Http, wait_for};
use serde_json::{Value, json};

const SHOP: &str = "https://shop.example.test/site";

struct Browser {
    http: Http,
    /// Every answer so far.
    answers: RefCell<String>,
}

impl Browser {
    fn on(network: &Network) -> Self {
        network.set_rules(
            "{allow: ['*.example.test', badexample.test, 'shop.example.test:8443', 'shop.example.test:80']}",
        );
        Self { http: network.http(&[]), answers: RefCell::default() }
    }

    #[track_caller]
    fn call(&self, tool: &str, arguments: Value, is_error: bool) -> Value {
        let answer = self.http.call(&format!("browser_{tool}"), arguments);
        assert_eq!(answer["is_error"], is_error, "{:.3000}", answer.to_string());
        self.answers.borrow_mut().push_str(&answer.to_string());
        answer
    }

    #[track_caller]
    fn ok(&self, tool: &str, arguments: Value) -> String {
        self.call(tool, arguments, false)["text"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    fn refuses(&self, tool: &str, arguments: Value) -> String {
        self.call(tool, arguments, true)["text"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    fn open(&self, url: &str) -> String {
        self.ok("navigate", json!({ "url": url }))
    }

    /// The first snapshot that has `part`.
    #[track_caller]
    fn shows(&self, part: &str) -> String {
        let mut last = String::new();
        wait_for(part, || {
            let page = self.ok("snapshot", json!({}));
            if page != last {
                println!("{page}");
            }
            last.clone_from(&page);
            page.contains(part).then_some(page)
        })
    }
}

/// The `ref` of the line that contains `part`.
#[track_caller]
fn ref_of(page: &str, part: &str) -> String {
    let line = page.lines().find(|line| line.contains(part) && line.contains("[ref="));
    let line = line.unwrap_or_else(|| panic!("no {part} in:\n{page}"));
    line.split("[ref=").nth(1).unwrap().split(']').next().unwrap().to_owned()
}
