//! Whether a host is allowed: by the call's rules, or by the owner's answer.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use habitat_api::network::{APPROVAL_PENDING, Endpoint, HostRule, Network, USUAL_PORTS};
use habitat_protocol::call::{Attempt, Withheld};
use habitat_protocol::message::FromRunner;
use habitat_protocol::mutex::lock;
use tokio::sync::SetOnce;

use crate::Broker;
use crate::traffic_log::Refusal;

/// With more questions than this, the owner might approve them unread.
const MAX_QUESTIONS: usize = 16;

type Question = Arc<SetOnce<Result<(), Withheld>>>;

pub struct HostPolicy {
    network: Mutex<Network>,
    /// The open questions, and those that the owner has refused.
    questions: Mutex<HashMap<Attempt, Question>>,
}

/// A host that may be connected to.
pub struct Route {
    pub target: Endpoint,
    /// Each request must be allowed by one of these.
    pub rules: Vec<HostRule>,
}

impl Route {
    pub fn connect(&self) -> Option<&Endpoint> {
        self.rules.iter().find_map(|rule| rule.connect.as_ref())
    }

    pub fn is_narrowed(&self) -> bool {
        self.rules.iter().all(HostRule::narrows)
    }
}

impl HostPolicy {
    pub fn new(network: Network) -> Self {
        Self { network: Mutex::new(network), questions: Mutex::default() }
    }

    /// The ports to listen on for a name. If there are none, the name does not resolve.
    pub fn ports_of(&self, name: &str) -> BTreeSet<u16> {
        let network = lock(&self.network);
        network.ports_of(name).into_iter().chain(USUAL_PORTS.into_iter().filter(|_| network.asks)).collect()
    }

    /// The granted host at this port of the loopback, whose rules and items apply as any other's do.
    pub fn on_this_machine(&self, port: u16) -> Option<Endpoint> {
        let network = lock(&self.network);
        let rule = network.rules.iter().find(|rule| rule.is_for_this_machine() && rule.endpoint.port == port);
        rule.map(|rule| rule.endpoint.clone())
    }

    pub fn route(&self, target: &Endpoint) -> Option<Route> {
        let rules: Vec<_> = lock(&self.network).deciding(target).into_iter().cloned().collect();
        (!rules.is_empty()).then(|| Route { target: target.clone(), rules })
    }

    pub fn asks_about_pushes(&self) -> bool {
        lock(&self.network).asks_about_pushes
    }

    pub fn apply_verdict(&self, attempt: Attempt, verdict: Result<(), Withheld>) {
        let mut questions = lock(&self.questions);
        let Some(question) = questions.get(&attempt).cloned() else { return };
        if !verdict.as_ref().is_err_and(|withheld| withheld.is_final) {
            questions.remove(&attempt);
        }
        if let (Attempt::Connect(target), Ok(())) = (attempt, &verdict) {
            lock(&self.network).rules.push(HostRule::whole(target, "the owner approved it"));
        }
        let _answered_twice = question.set(verdict);
    }

    /// The question about `attempt`, and whether it is new. `None` if there are too many.
    fn question(&self, attempt: &Attempt) -> Option<(Question, bool)> {
        let mut questions = lock(&self.questions);
        let is_new = !questions.contains_key(attempt);
        (!is_new || questions.len() < MAX_QUESTIONS)
            .then(|| (questions.entry(attempt.clone()).or_default().clone(), is_new))
    }
}

impl Broker {
    pub(crate) async fn decide(&self, target: &Endpoint) -> Result<Route, Refusal> {
        if self.host_policy.route(target).is_none() && lock(&self.host_policy.network).asks {
            self.ask_owner(Attempt::Connect(target.clone())).await?;
        }
        self.host_policy.route(target).ok_or_else(|| not_allowed(target))
    }

    pub(crate) async fn ask_owner(&self, attempt: Attempt) -> Result<(), Refusal> {
        let (question, is_new) = self.host_policy.question(&attempt).ok_or_else(|| match &attempt {
            Attempt::Connect(target) => not_allowed(target),
            Attempt::Push(_) => {
                Refusal::new("this call has asked the owner too often", "push in another call")
            }
        })?;
        if is_new {
            self.traffic_log.report(FromRunner::AskOwner(attempt)).await;
        }
        match self.tasks.while_running(question.wait()).await {
            Some(Ok(())) => Ok(()),
            Some(Err(withheld)) => Err(Refusal::new(&withheld.reason, &withheld.fix)),
            None => Err(Refusal::new(
                APPROVAL_PENDING,
                "the owner can answer with `anima approvals`; then run the same command again",
            )),
        }
    }
}

pub fn not_allowed(target: &Endpoint) -> Refusal {
    Refusal::new(
        "this host and port are not allowed",
        format!("the owner can run `{}`", target.allow_command()),
    )
}
