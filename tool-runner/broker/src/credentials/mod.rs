//! The secrets that go into HTTP requests, and their placeholders. Only this module swaps one for the other.

mod git;
mod headers;
pub mod issued;
pub mod placeholder;
pub mod places;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use anyhow::{Context, ensure};
use habitat_api::Delivery;
use habitat_api::network::Endpoint;
use habitat_api::secret::Secret;
use habitat_mask::Masks;
use habitat_protocol::call::Brokering;
use habitat_protocol::mutex::lock;
use hyper::header::HeaderValue;

use crate::traffic_log::Refusal;

/// Past this many, the oldest token that a host has issued stops working.
const MAX_ISSUED: usize = 64;

#[derive(Default)]
pub struct Credentials {
    own: Vec<Arc<Credential>>,
    issued: Mutex<VecDeque<Arc<Credential>>>,
    masks: Mutex<Option<Masks>>,
}

pub struct Credential {
    pub placeholder: String,
    pub value: Secret,
    pub rules: Brokering,
    /// Of a temporary AWS key: its placeholder and its value.
    pub session_token: Option<(String, Secret)>,
}

/// What became of the placeholders in a request.
#[derive(Default)]
pub struct Swapped {
    used: Vec<Arc<Credential>>,
    /// One was sent as a password is, in `Basic`, a query or a body. A host may answer that with a token.
    pub is_login: bool,
    /// Those that were seen and left as they are, each with the flag that would allow that place.
    missed: Vec<(Arc<Credential>, String)>,
}

impl Credentials {
    /// Returns the secret's placeholder.
    pub fn add(&mut self, rules: Brokering, value: Secret) -> anyhow::Result<String> {
        ensure!(
            can_be_brokered(&value),
            "vault item {} cannot be brokered: its value is too short to mask, or no header can carry it",
            rules.item
        );
        let placeholder = placeholder::shaped_like(value.expose());
        if rules.is_session_token {
            let key = self.own.last_mut().and_then(Arc::get_mut).context("a session token has no key")?;
            key.session_token = Some((placeholder.clone(), value));
        } else {
            let placeholder = placeholder.clone();
            self.own.push(Arc::new(Credential { placeholder, value, rules, session_token: None }));
        }
        Ok(placeholder)
    }

    /// Keeps what a host has issued, for the rest of the call.
    pub fn add_issued(&self, credential: Credential) {
        let mut issued = lock(&self.issued);
        if issued.len() == MAX_ISSUED {
            issued.pop_front();
        }
        issued.push_back(Arc::new(credential));
        drop(issued);
        lock(&self.masks).take();
    }

    /// The call's own, without those that hosts have issued.
    pub fn own(&self) -> &[Arc<Credential>] {
        &self.own
    }

    fn all(&self) -> Vec<Arc<Credential>> {
        self.own.iter().chain(&*lock(&self.issued)).cloned().collect()
    }

    pub fn at(&self, target: &Endpoint) -> Vec<Arc<Credential>> {
        self.all().into_iter().filter(|credential| credential.is_for(target)).collect()
    }

    pub fn has_any_for(&self, target: &Endpoint) -> bool {
        self.own.iter().any(|credential| credential.is_for(target))
    }

    /// The masks for a host's replies, or `None` if no secret is ever sent to it.
    pub fn masks_for(&self, target: &Endpoint) -> Option<Masks> {
        let make = || {
            let all = self.all();
            let tokens = all.iter().flat_map(|credential| &credential.session_token).map(|(_, token)| token);
            let values = all.iter().map(|credential| &credential.value).chain(tokens).map(Secret::expose);
            // A secret that is echoed as a header's name comes back in lower case.
            let lowered: Vec<_> =
                values.clone().map(|value| Secret::new(value.to_ascii_lowercase())).collect();
            Masks::new(values.chain(lowered.iter().map(Secret::expose)))
                .expect("`can_be_brokered` has made masks of each")
        };
        self.has_any_for(target).then(|| lock(&self.masks).get_or_insert_with(make).clone())
    }
}

pub fn can_be_brokered(value: &Secret) -> bool {
    HeaderValue::from_bytes(value.expose()).is_ok()
        && Masks::new([value.expose()]).is_ok_and(|masks| !masks.is_empty())
}

impl Credential {
    fn is_for(&self, target: &Endpoint) -> bool {
        self.rules.hosts.iter().any(|host| host.covers(target))
    }

    /// An AWS key only signs, and is never sent.
    fn is_swapped(&self) -> bool {
        self.rules.delivery == Delivery::Brokered
    }

    fn may_go_to(&self, target: &Endpoint, is_tls: bool) -> bool {
        self.is_swapped() && self.is_for(target) && (is_tls || self.signs_in_at(target, false).is_some())
    }

    /// The path of its address, if that is at `target`. Without TLS a secret never leaves this machine.
    fn signs_in_at(&self, target: &Endpoint, is_tls: bool) -> Option<&str> {
        let url = self.rules.signs_in_at.as_deref().filter(|_| self.is_swapped())?;
        let (endpoint, has_tls, path) = Endpoint::of_url(url)?;
        (endpoint == *target && has_tls == is_tls && (is_tls || target.is_loopback())).then_some(path)
    }
}

impl Swapped {
    fn note_swap(&mut self, credential: &Arc<Credential>, is_login: bool) {
        self.used.push(credential.clone());
        self.is_login |= is_login;
    }

    pub fn first_used(&self) -> Option<&Arc<Credential>> {
        self.used.first()
    }

    pub fn items(&self) -> Vec<i64> {
        let mut items = Vec::from_iter(self.used.iter().map(|credential| credential.rules.item));
        items.sort_unstable();
        items.dedup();
        items
    }

    /// Explains each placeholder that the request has only in a place where it is not swapped.
    pub fn denials(&self, target: &Endpoint, is_tls: bool) -> impl Iterator<Item = Refusal> {
        let unused =
            self.missed.iter().filter(|(one, _)| !self.used.iter().any(|used| Arc::ptr_eq(used, one)));
        unused.filter(|(credential, _)| credential.is_swapped()).map(move |(credential, flag)| {
            let item = credential.rules.item;
            let edit = format!("the owner can run `anima vault edit {item}");
            let (cause, fix) = match () {
                () if !credential.is_for(target) => {
                    ("this is not one of its hosts", format!("{edit} --host HOST`, with each of its hosts"))
                }
                () if !credential.may_go_to(target, is_tls) => {
                    ("it is swapped only over TLS", "use https".to_owned())
                }
                () => (
                    "it is not swapped in that part of a request",
                    format!("if the host takes it there, {edit} {flag}`"),
                ),
            };
            Refusal::new(format!("the placeholder of vault item {item} was sent as it is: {cause}"), fix)
        })
    }
}
