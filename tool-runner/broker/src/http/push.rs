//! Holds a push to a rule's `push` list, and asks the owner about one that may drop commits of the default branch.

use std::io;
use std::time::Duration;

use habitat_api::network::Push;
use habitat_protocol::call::Attempt;
use http_body_util::BodyExt;
use hyper::header::{
    ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue, TRANSFER_ENCODING,
};
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode};
use percent_encoding::percent_decode_str;
use tokio::time::timeout;

use super::{Session, Upload, whole};
use crate::push::commands::{self, Update, line};
use crate::push::pack::Commits;
use crate::requests;
use crate::traffic_log::Refusal;

const SERVICE: &str = "git-receive-pack";
/// The refs and the commits come first, and this holds many thousands of them.
const HELD_BYTES: usize = 4 << 20;
const ANSWER_BYTES: usize = 64 << 10;
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_KNOWN_COMMITS: usize = 64;

impl Session {
    /// `head` is as it will be sent, and `path` is as the command sent it.
    pub(super) async fn check_push(
        &self,
        head: &Parts,
        path: &str,
        body: &mut Upload,
    ) -> io::Result<Result<(), Refusal>> {
        let (rules, asks) = (&self.route.rules, self.broker.host_policy.asks_about_pushes());
        if !is_push(head) || !asks && rules.iter().all(|rule| rule.push.is_none()) {
            return Ok(Ok(()));
        }
        let start = body.read_ahead(HELD_BYTES).await?;
        let read = if head.headers.contains_key(CONTENT_ENCODING) {
            Err("it is compressed")
        } else {
            commands::read(&start)
        };
        let (updates, pack) = match read {
            Ok(read) => read,
            Err(problem) => {
                let reason = format!("this push cannot be checked: {problem}");
                return Ok(Err(Refusal::new(reason, "use a plain `git push`")));
            }
        };
        let lists = rules.iter().filter(|rule| requests::allows(rule, head.method.as_str(), path));
        let lists =
            Option::<Vec<_>>::from_iter(lists.map(|rule| rule.push.clone())).map(|lists| lists.concat());
        let is_listed =
            |name: &str| lists.iter().flatten().any(|it| requests::matches(it.as_bytes(), name.as_bytes()));
        if let Some((refs, update)) =
            lists.as_ref().zip(updates.iter().find(|update| !is_listed(&update.name)))
        {
            let reason = format!(
                "a push to {:.200} is not allowed at this host",
                update.name.escape_default().to_string()
            );
            let only =
                if refs.is_empty() { String::new() } else { format!("push to {}, or ", refs.join(" or ")) };
            let fix = format!("{only}the owner can widen its `push` under `network.allow` in profiles.yaml");
            return Ok(Err(Refusal::new(reason, fix)));
        }
        Ok(if asks { self.protect_default_branch(head, path, updates, pack).await } else { Ok(()) })
    }

    async fn protect_default_branch(
        &self,
        head: &Parts,
        path: &str,
        mut updates: Vec<Update>,
        pack: &[u8],
    ) -> Result<(), Refusal> {
        updates.retain(|update| {
            update.old.is_some() && update.name.to_ascii_lowercase().starts_with("refs/heads/")
        });
        if updates.is_empty() {
            return Ok(());
        }
        let default = self.default_branches(head).await;
        // If the remote does not say, any branch may be the one.
        let is_default = |name: &str| {
            default.as_ref().is_none_or(|all| all.iter().any(|it| it.eq_ignore_ascii_case(name)))
        };
        for Update { name, old, new } in updates.into_iter().filter(|update| is_default(&update.name)) {
            let old = old.unwrap_or_default();
            if let Some(new) = &new
                && self.is_fast_forward(head, pack, &old, new).await
            {
                continue;
            }
            let repository = path.strip_suffix(SERVICE).unwrap_or(path).trim_end_matches('/');
            let (branch, masks) = (&name["refs/heads/".len()..], &self.broker.traffic_log.masks);
            let [repository, branch] =
                [repository, branch].map(|text| format!("{:.500}", masks.mask_text(text)));
            let push = Push { host: self.route.target.clone(), repository, branch, old, new };
            let what = format!(": this push may {push}");
            let verdict = self.broker.ask_owner(Attempt::Push(Box::new(push))).await;
            verdict.map_err(|refusal| Refusal { reason: refusal.reason + &what, ..refusal })?;
        }
        Ok(())
    }

    async fn is_fast_forward(&self, head: &Parts, pack: &[u8], old: &str, new: &str) -> bool {
        let (met, beyond) = Commits::read(pack, new.len()).ancestors(new);
        if met.contains(old) {
            return true;
        }
        // The remote has the other commits already. If a fetch of `old` would bring nothing to one who has those, it is
        // among their ancestors.
        let format = if old.len() == 64 { " object-format=sha256" } else { "" };
        let known =
            String::from_iter(beyond.iter().take(MAX_KNOWN_COMMITS).map(|id| line(&format!("have {id}"))));
        let request =
            format!("{}0000{known}{}", line(&format!("want {old} no-progress{format}")), line("done"));
        let answer = self.ask_remote(head, "git-upload-pack", Some(request)).await.unwrap_or_default();
        let mut rest = answer.as_slice();
        while commands::next_line(&mut rest).is_some() {}
        rest.starts_with(b"PACK\0\0\0\x02\0\0\0\0")
    }

    /// The branch that the remote's `HEAD` names. Where that has no commit, the usual names count.
    async fn default_branches(&self, head: &Parts) -> Option<Vec<String>> {
        let answer = self.ask_remote(head, "info/refs?service=git-upload-pack", None).await?;
        let mut rest = answer.as_slice();
        let mut lines =
            std::iter::from_fn(|| commands::next_line(&mut rest)).flatten().map(String::from_utf8_lossy);
        let (first, capabilities) =
            lines.find_map(|line| line.split_once('\0').map(|(a, b)| (a.to_owned(), b.to_owned())))?;
        match capabilities.split_whitespace().find_map(|capability| capability.strip_prefix("symref=HEAD:")) {
            Some(branch) => Some(vec![branch.to_owned()]),
            None if first.ends_with(" HEAD") => None,
            None => Some(["refs/heads/main", "refs/heads/master"].map(String::from).into()),
        }
    }

    /// Makes a request to the push's repository, with the push's credential. Returns the start of the answer.
    async fn ask_remote(&self, push: &Parts, service: &str, body: Option<String>) -> Option<Vec<u8>> {
        let url = format!(
            "{}{service}",
            push.uri.to_string().strip_suffix(SERVICE).filter(|_| push.uri.query().is_none())?
        );
        let mut request = Request::get(url).body(whole(body.clone().unwrap_or_default())).ok()?;
        *request.method_mut() = if body.is_some() { Method::POST } else { Method::GET };
        let headers = request.headers_mut();
        headers.clone_from(&push.headers);
        for name in [ACCEPT, ACCEPT_ENCODING, CONTENT_LENGTH, TRANSFER_ENCODING] {
            headers.remove(name);
        }
        // The first version of the protocol names `HEAD` at once, and every server has it.
        headers.remove("git-protocol");
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-git-upload-pack-request"));
        let read = async {
            let response =
                self.upstream.send(request).await.ok().filter(|it| it.status() == StatusCode::OK)?;
            let (mut body, mut answer) = (response.into_body(), Vec::new());
            while answer.len() < ANSWER_BYTES
                && let Some(frame) = body.frame().await
            {
                answer.extend_from_slice(frame.ok()?.data_ref().map_or(&[], |data| data));
            }
            Some(answer)
        };
        timeout(TIMEOUT, read).await.ok()?
    }
}

/// Servers differ in how they spell and route it, so any sign of one counts.
fn is_push(head: &Parts) -> bool {
    let path = percent_decode_str(head.uri.path()).decode_utf8_lossy().to_ascii_lowercase();
    let mut kinds =
        head.headers.get_all(CONTENT_TYPE).iter().map(|kind| String::from_utf8_lossy(kind.as_bytes()));
    path.trim_end_matches('/').ends_with(SERVICE) && head.method != Method::GET
        || kinds.any(|kind| kind.to_ascii_lowercase().contains(SERVICE))
}
