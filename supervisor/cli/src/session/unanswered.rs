//! Finds the outcome of a request whose reply was lost, by asking the restarted warden for the audit.

use std::time::Duration;

use habitat_api::limits::PAGE_ITEMS;
use habitat_api::progress::{Begun, Effect};
use habitat_api::{AuditRecord, Fault, ListAudit, Method};
use habitat_protocol::client::Client;
use tokio::time::timeout;

use super::{Purpose, Session, connect, connect_or_start, role_of};

/// Longer than the supervisor's longest pause before a restart.
const RESTART: Duration = Duration::from_secs(15);

impl Session {
    /// Returns the same fault, with the request's real outcome if the audit shows it.
    pub async fn resolve_unanswered(&self, fault: Fault, effect: Effect) -> Fault {
        let finding = match (fault.unanswered, effect) {
            (Some(Begun { call_id: Some(id), .. }), _) => self.find_end(id).await,
            (Some(Begun { audit_after, .. }), Effect::Recorded(kind)) => {
                self.find_change(audit_after, kind).await
            }
            _ => None,
        };
        Fault { message: finding.unwrap_or(fault.message), ..fault }
    }

    /// Asks on a new connection. `None` if that gets no answer either.
    pub async fn ask_on_new_connection<M: Method>(&self, method: M) -> Option<M::Reply> {
        let warden = self.reconnect(true).await?;
        let answer = warden.request(&self.caller, method, &[]).await;
        warden.close();
        answer.ok()
    }

    async fn find_end(&self, id: i64) -> Option<String> {
        // Do not start the service. The owner may have killed it to end the command.
        let warden = self.reconnect(false).await?;
        let page = self.records(&warden, id - 1, 1).await;
        warden.close();
        let record = page?.pop().filter(|record| record.id == id && record.kind == "call")?;
        let ending = match (record.status.as_deref()?, record.exit_code) {
            ("running" | "interrupted", _) => return None,
            ("succeeded" | "failed", Some(code)) => format!("has run to its end, with exit status {code}"),
            (status, _) => format!("has ended as `{status}`"),
        };
        Some(format!(
            "call {id} {ending}, but the warden stopped before it answered; see `anima audit show {id}`"
        ))
    }

    /// Looks for the change in the audit. Both are written in one transaction, so no entry means no change.
    async fn find_change(&self, mut after: i64, kind: &str) -> Option<String> {
        let (warden, mut ids) = (self.reconnect(true).await?, Vec::new());
        loop {
            let page = self.records(&warden, after, PAGE_ITEMS).await?;
            ids.extend(page.iter().filter(|record| record.kind == kind).map(|record| record.id.to_string()));
            let Some(last) = page.last().filter(|_| page.len() == PAGE_ITEMS as usize) else { break };
            after = last.id;
        }
        warden.close();
        Some(match ids.as_slice() {
            [] => "the warden stopped before it made this change, and nothing of it is stored; try again"
                .to_owned(),
            [id] => format!(
                "the warden stopped before it answered, but the change was made, unless `{kind}` in the audit is \
                 another command's; see `anima audit show {id}` before you repeat it"
            ),
            _ => format!(
                "the warden stopped before it answered; the change was made if one of the audit's records {} \
                 (`{kind}`) is this command's, so see `anima audit show` before you repeat it",
                ids.join(", ")
            ),
        })
    }

    async fn records(&self, warden: &Client, after: i64, limit: u32) -> Option<Vec<AuditRecord>> {
        let list = ListAudit { after: Some(after), limit: Some(limit), ..ListAudit::default() };
        warden.request(&self.caller, list, &[]).await.ok().map(|page| page.items)
    }

    async fn reconnect(&self, may_start: bool) -> Option<Client> {
        // The warden has timed out, and may still be working on the request.
        if self.warden.is_silent() {
            return None;
        }
        let home = self.home.as_ref()?;
        let connected = async {
            match may_start {
                true => connect_or_start(home, &self.caller, Purpose::Other).await.ok(),
                false => connect(home, role_of(&self.caller), None).await.ok()?,
            }
        };
        timeout(RESTART, connected).await.ok()?
    }
}
