//! How the driver of a job's agent asks the warden, by way of its runner.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, ensure};
use habitat_api::item::check_changed_fields;
use habitat_api::limits::NEEDS_AT_ONCE;
use habitat_api::tools::ToolCall;
use habitat_protocol::call::{Answer, CallControl, DriverRequest, Query};
use habitat_protocol::channel::{AsyncChannel, out_of_turn};
use habitat_protocol::message::Message;
use habitat_protocol::vault::SecretChannel;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, oneshot};

pub struct Needs {
    link: AsyncChannel,
    count: Cell<u64>,
    room: Semaphore,
    open: RefCell<HashMap<u64, oneshot::Sender<Answer>>>,
}

impl Needs {
    pub fn new(link: AsyncChannel) -> Self {
        Self { link, count: Cell::new(0), room: Semaphore::new(NEEDS_AT_ONCE), open: RefCell::default() }
    }

    /// Answers arrive only during this.
    pub async fn during<T>(&self, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        tokio::select! {
            done = work => done,
            error = self.listen() => Err(error.into()),
        }
    }

    pub async fn ask(&self, need: DriverRequest) -> anyhow::Result<Answer> {
        self.post(need, None).await
    }

    pub async fn get<T: DeserializeOwned>(&self, need: DriverRequest) -> anyhow::Result<T> {
        let answer = self.ask(need).await?;
        ensure!(!answer.is_error, answer.text);
        Ok(serde_json::from_value(answer.result.0)?)
    }

    /// Plaintext for the vault goes past the warden, as a client's does.
    pub async fn call(&self, mut call: ToolCall) -> anyhow::Result<Answer> {
        let Some(fields) = call.take_plaintext() else { return self.ask(DriverRequest::Call(call)).await };
        match check_changed_fields(&fields) {
            Ok(()) => self.post(DriverRequest::Call(call), Some(SecretChannel::of_items(&[fields])?)).await,
            Err(problem) => Ok(Answer::error(problem)),
        }
    }

    async fn post(&self, need: DriverRequest, secret_channel: Option<OwnedFd>) -> anyhow::Result<Answer> {
        let _place = self.room.acquire().await?;
        let (number, (asker, answer)) = (self.count.replace(self.count.get() + 1), oneshot::channel());
        self.open.borrow_mut().insert(number, asker);
        let message = Message::DriverRequest(number, Box::new(need));
        self.link.send(message, secret_channel.as_ref().map(AsFd::as_fd).as_slice()).await?;
        answer.await.context("the runner has hung up")
    }

    async fn listen(&self) -> io::Error {
        loop {
            match self.link.receive().await {
                Ok((Message::CallControl(CallControl::Ask(number, Query::Met(answer))), _)) => {
                    let asker = self.open.borrow_mut().remove(&number);
                    let _given_up = asker.is_some_and(|asker| asker.send(*answer).is_err());
                }
                Ok((other, _)) => return out_of_turn(&other),
                Err(error) => return error,
            }
        }
    }
}
