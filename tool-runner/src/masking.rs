//! A call's masks. They grow while it runs, when another call first injects a secret in the same workspace.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::{self, ErrorKind};

use habitat_api::secret::Secret;
use habitat_mask::{Masker, Masks, Source};
use habitat_protocol::codec::Wait;
use habitat_protocol::vault::SecretChannel;

use crate::pipe::Pipe;

pub struct Masking<'a> {
    secret_channel: &'a SecretChannel,
    /// One set of masks for each delivery on the secret channel, applied in order.
    layers: RefCell<Vec<Masks>>,
    /// Secrets to be put into requests to the driver, by tag.
    tagged: RefCell<HashMap<String, Secret>>,
    is_final: Cell<bool>,
}

impl<'a> Masking<'a> {
    pub fn new(secret_channel: &'a SecretChannel, first: Masks) -> Self {
        Self {
            secret_channel,
            layers: RefCell::new(Vec::from_iter((!first.is_empty()).then_some(first))),
            tagged: RefCell::default(),
            is_final: Cell::new(false),
        }
    }

    pub fn mask_text(&self, text: &str) -> String {
        self.layers.borrow().iter().fold(text.to_owned(), |text, masks| masks.mask_text(&text))
    }

    /// Returns the number of replacements.
    pub fn mask_string(&self, text: &mut String) -> u64 {
        self.layers.borrow().iter().map(|masks| masks.mask_string(text)).sum()
    }

    /// Returns the number of replacements.
    pub fn mask_json(&self, value: &mut serde_json::Value) -> u64 {
        self.layers.borrow().iter().map(|masks| masks.mask_json(value)).sum()
    }

    pub fn take_tagged(&self, tag: &str) -> io::Result<Secret> {
        self.receive_pending()?;
        self.tagged
            .borrow_mut()
            .remove(tag)
            .ok_or_else(|| io::Error::other("the secret channel lacks a request's secret"))
    }

    pub fn stream(&self) -> MaskedStream<'_> {
        MaskedStream { masking: self, maskers: Vec::new() }
    }

    /// Reads secrets as they arrive, so that the channel does not fill while the command is silent. Returns only an
    /// error.
    pub async fn receive_continuously(&self) -> io::Error {
        let follow = async {
            let arrivals = Pipe::new(self.secret_channel.0.try_clone()?)?;
            while !self.is_final.get() {
                arrivals.changed().await?;
                self.receive_pending()?;
            }
            std::future::pending::<io::Result<std::convert::Infallible>>().await
        };
        let Err(error) = follow.await;
        error
    }

    /// Reads the secrets that have arrived. Each is sent before the command that uses it starts, so calling this
    /// before masking is enough.
    pub fn receive_pending(&self) -> io::Result<()> {
        while !self.is_final.get() {
            match self.secret_channel.take(Wait::No) {
                Ok(fields) => {
                    let source = match fields.as_slice() {
                        [field, tag] if tag.value.expose().is_empty() => {
                            self.tagged.borrow_mut().insert(tag.name.clone(), field.value.clone());
                            Source::Sent
                        }
                        _ => Source::Earlier,
                    };
                    let masks = Masks::of(fields.iter().map(|field| (source, field.value.expose())))
                        .map_err(io::Error::other)?;
                    self.layers.borrow_mut().extend((!masks.is_empty()).then_some(masks));
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => self.is_final.set(true),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

pub struct MaskedStream<'a> {
    masking: &'a Masking<'a>,
    maskers: Vec<Masker>,
}

impl MaskedStream<'_> {
    pub fn push(&mut self, bytes: &[u8], masked: &mut Vec<u8>) -> io::Result<()> {
        self.masking.receive_pending()?;
        self.maskers.extend(self.masking.layers.borrow()[self.maskers.len()..].iter().map(Masks::stream));
        self.pass(bytes, masked, |_, _| {});
        Ok(())
    }

    pub fn places(&self) -> u64 {
        self.maskers.iter().map(Masker::places).sum()
    }

    pub fn is_holding(&self) -> bool {
        self.maskers.iter().any(Masker::is_holding)
    }

    pub fn flush_idle(&mut self, masked: &mut Vec<u8>) {
        self.pass(&[], masked, Masker::flush_idle);
    }

    pub fn finish(&mut self, masked: &mut Vec<u8>) {
        self.pass(&[], masked, Masker::finish);
    }

    fn pass(&mut self, bytes: &[u8], masked: &mut Vec<u8>, then: fn(&mut Masker, &mut Vec<u8>)) {
        let Some((last, earlier)) = self.maskers.split_last_mut() else {
            return masked.extend_from_slice(bytes);
        };
        let mut between: Option<Vec<u8>> = None;
        for masker in earlier {
            let mut passed = Vec::new();
            masker.push(between.as_deref().unwrap_or(bytes), &mut passed);
            then(masker, &mut passed);
            between = Some(passed);
        }
        last.push(between.as_deref().unwrap_or(bytes), masked);
        then(last, masked);
    }
}
