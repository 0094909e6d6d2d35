//! A running command wants a host that no rule names, and its profile says to ask the owner.

use std::future::pending;
use std::rc::Rc;

use habitat_api::network::{APPROVAL_PENDING, Endpoint, HostRule, Network, USUAL_PORTS};
use habitat_api::{Denial, DenialKind, Fault};
use habitat_protocol::call::{CallControl, Withheld};
use tokio::time::Instant;

use super::Process;
use crate::approvals::{Heard, Question, Subject, WAIT, how_to_go_on};
use crate::warden::Warden;

impl Warden {
    /// Opens, before the call starts, what the owner has allowed it on ports where it cannot wait for a verdict.
    pub(super) async fn open_allowed_ports(
        &self,
        question: &Question,
        network: &mut Network,
    ) -> Result<(), Fault> {
        for host in self.hosts_allowed_to(question).await? {
            let about_it = Question { subject: Subject::Host(host.clone()), ..question.clone() };
            if !USUAL_PORTS.contains(&host.port)
                && network.deciding(&host).is_empty()
                && self.use_answer(&about_it).await?
            {
                network.rules.push(HostRule::whole(host, "the owner approved it"));
            }
        }
        Ok(())
    }

    /// The request is filed before this returns, since the command may already have failed and ended.
    pub(super) async fn ask_about_host(
        self: &Rc<Self>,
        process: &Rc<Process>,
        host: Endpoint,
        call: &Question,
    ) {
        let question = Question { subject: Subject::Host(host.clone()), ..call.clone() };
        // A program that tries again and again waits only the first time.
        let has_waited = process.pending_hosts.borrow().contains_key(&host);
        let heard = self.ask_owner(question.clone(), Instant::now(), pending(), drop).await;
        let (Ok(Heard::Pending(id)), false) = (&heard, has_waited) else { return process.tell(host, heard) };
        process.pending_hosts.borrow_mut().insert(host.clone(), *id);
        let (warden, process, work) = (self.clone(), process.clone(), self.activity.work());
        tokio::task::spawn_local(async move {
            let noted = |id| _ = process.pending_hosts.borrow_mut().insert(host.clone(), id);
            let heard = warden.ask_owner(question, Instant::now() + WAIT, process.runner_left(), noted).await;
            process.tell(host, heard);
            drop(work);
        });
    }
}

impl Process {
    fn tell(&self, host: Endpoint, heard: Result<Heard, Fault>) {
        let withheld =
            |reason: &str, fix, is_final| Err(Withheld { reason: reason.to_owned(), fix, is_final });
        let mut pending = self.pending_hosts.borrow_mut();
        let verdict = match heard {
            Ok(Heard::Pending(id)) => {
                pending.insert(host.clone(), id);
                withheld(APPROVAL_PENDING, how_to_go_on(id), false)
            }
            Ok(Heard::Allowed) => {
                pending.remove(&host);
                Ok(())
            }
            Ok(_) => {
                pending.remove(&host);
                withheld("the owner has denied this host", "do without it, or ask the owner why".into(), true)
            }
            Err(fault) => {
                let fix = format!("the owner can run `{}`", host.allow_command());
                withheld(fault.message.trim_start_matches("blocked: "), fix, false)
            }
        };
        self.control(CallControl::Verdict(host, verdict));
    }

    /// For a call that goes on, and may seem to hang.
    pub(super) fn awaited_approvals(&self) -> Vec<Denial> {
        let denial = |(host, id): (&Endpoint, &i64)| Denial {
            kind: DenialKind::Network,
            target: host.to_string(),
            reason: APPROVAL_PENDING.to_owned(),
            fix: format!("the owner can answer with `anima approvals allow {id}`"),
        };
        self.pending_hosts.borrow().iter().map(denial).collect()
    }

    /// The runner knows no id for a request that was still open when its command ended.
    pub(super) fn name_approvals(&self, denials: &mut [Denial]) {
        for (host, id) in self.pending_hosts.borrow().iter() {
            let is_its =
                |denial: &&mut Denial| denial.reason == APPROVAL_PENDING && denial.target == host.to_string();
            denials.iter_mut().filter(is_its).for_each(|denial| denial.fix = how_to_go_on(*id));
        }
    }
}
