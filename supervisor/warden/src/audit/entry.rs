//! One entry, and its link in the chain.

use habitat_api::{Digest, Head, Time};
use habitat_policy::principal::Origin;
use habitat_store::tables::audit::EntryRow;
use habitat_store::{Batch, json, tables};

use crate::data_key::DataKey;

/// The length of the cipher's tag, which ends a sealed payload.
pub(super) const TAG_BYTES: usize = 16;

pub struct Entry {
    pub kind: &'static str,
    pub parent: Option<i64>,
    pub origin: Origin,
    /// Facts are stored unsealed, so they must never hold text from a caller or a command.
    pub facts: serde_json::Value,
    /// Stored sealed.
    pub payload: Option<Vec<u8>>,
}

impl Entry {
    pub fn new(kind: &'static str, origin: Origin) -> Self {
        Self { kind, parent: None, origin, facts: serde_json::json!({}), payload: None }
    }

    /// A part of the record that `parent` began.
    pub fn part(kind: &'static str, parent: i64) -> Self {
        Self { parent: Some(parent), ..Self::new(kind, Origin::service()) }
    }

    pub fn facts(self, facts: serde_json::Value) -> Self {
        Self { facts, ..self }
    }

    pub fn payload(self, payload: impl Into<Vec<u8>>) -> Self {
        Self { payload: Some(payload.into()), ..self }
    }
}

/// An entry as its row holds it.
pub(super) struct Stored {
    pub id: i64,
    pub service: i64,
    at: Time,
    pub kind: String,
    parent: Option<i64>,
    origin: Origin,
    pub facts: String,
    mac: Digest,
    pub payload: Option<Vec<u8>>,
}

impl Stored {
    pub fn new(entry: &Entry, id: i64, service: i64, previous: Head, at: Time, key: &DataKey) -> Self {
        let Entry { kind, parent, origin, facts, payload } = entry;
        let payload = payload.as_ref().map(|plain| key.seal(&place(id), plain));
        let unsigned = Self {
            id,
            service,
            at,
            kind: (*kind).to_owned(),
            parent: *parent,
            origin: origin.clone(),
            facts: facts.to_string(),
            mac: previous.mac,
            payload,
        };
        Self { mac: unsigned.expected_mac(previous, key), ..unsigned }
    }

    pub fn read(row: EntryRow) -> Option<Self> {
        let EntryRow {
            id,
            at,
            kind,
            parent,
            principal,
            workspace,
            conversation,
            facts,
            mac,
            payload,
            service,
        } = row;
        let origin = Origin { principal, workspace, conversation };
        Some(Self { id, service, at, kind, parent, origin, facts, mac: mac.try_into().ok()?, payload })
    }

    pub fn insert(self, batch: &mut Batch) {
        let Self { id, service, at, kind, parent, origin, facts, mac, payload } = self;
        let (Origin { principal, workspace, conversation }, mac) = (origin, mac.to_vec());
        let row = EntryRow {
            id,
            at,
            kind,
            parent,
            principal,
            workspace,
            conversation,
            facts,
            mac,
            payload,
            service,
        };
        tables::audit::insert(row, batch);
    }

    pub fn head(&self) -> Head {
        Head { id: self.id, mac: self.mac }
    }

    /// The payload counts through its tag, which already depends on each of its bytes.
    pub fn expected_mac(&self, previous: Head, key: &DataKey) -> Digest {
        let Origin { principal, workspace, conversation } = &self.origin;
        let has_payload = self.payload.is_some();
        let columns = (
            self.id,
            self.at.0,
            &self.kind,
            self.parent,
            principal,
            workspace,
            conversation,
            &self.facts,
            has_payload,
        );
        let payload = self.payload.as_deref().unwrap_or_default();
        let chain =
            if self.service == 0 { "audit".to_owned() } else { format!("audit of service {}", self.service) };
        key.sign(&[
            chain.as_bytes(),
            &previous.mac,
            json(&columns).as_bytes(),
            &payload[payload.len().saturating_sub(TAG_BYTES)..],
        ])
    }
}

/// What an entry's payload is sealed for.
pub(super) fn place(id: i64) -> String {
    format!("audit {id}")
}

/// Whether only its tag is left.
pub(super) fn is_pruned(payload: &[u8]) -> bool {
    payload.len() == TAG_BYTES
}
