//! Lets the driver of a job's agent send requests to the warden, through its runner.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, ensure};
use habitat_api::item::check_changed_fields;
use habitat_api::limits::DRIVER_REQUESTS_AT_ONCE;
use habitat_api::tools::ToolCall;
use habitat_protocol::call::{Answer, DriverRequest, Query};
use habitat_protocol::channel::{AsyncChannel, out_of_turn};
use habitat_protocol::message::{FromDriver, ToDriver};
use habitat_protocol::vault::SecretChannel;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, oneshot};

pub struct WardenClient {
    link: AsyncChannel<FromDriver>,
    count: Cell<u64>,
    permits: Semaphore,
    open: RefCell<HashMap<u64, oneshot::Sender<Answer>>>,
}

impl WardenClient {
    pub fn new(link: AsyncChannel<FromDriver>) -> Self {
        Self {
            link,
            count: Cell::new(0),
            permits: Semaphore::new(DRIVER_REQUESTS_AT_ONCE),
            open: RefCell::default(),
        }
    }

    /// Runs `work` while receiving answers. Requests get no answer outside it.
    pub async fn while_receiving<T>(
        &self,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        tokio::select! {
            done = work => done,
            error = self.listen() => Err(error.into()),
        }
    }

    pub async fn ask(&self, request: DriverRequest) -> anyhow::Result<Answer> {
        self.send(request, None).await
    }

    pub async fn get<T: DeserializeOwned>(&self, request: DriverRequest) -> anyhow::Result<T> {
        let answer = self.ask(request).await?;
        ensure!(!answer.is_error, answer.text);
        Ok(serde_json::from_value(answer.result.0)?)
    }

    /// Calls a tool. A secret for the vault is sent on a secret channel, which the warden does not read.
    pub async fn call(&self, mut call: ToolCall) -> anyhow::Result<Answer> {
        let Some(fields) = call.take_plaintext() else { return self.ask(DriverRequest::Call(call)).await };
        match check_changed_fields(&fields) {
            Ok(()) => self.send(DriverRequest::Call(call), Some(SecretChannel::of_items(&[fields])?)).await,
            Err(problem) => Ok(Answer::error(problem)),
        }
    }

    async fn send(&self, request: DriverRequest, secret_channel: Option<OwnedFd>) -> anyhow::Result<Answer> {
        let _permit = self.permits.acquire().await?;
        let (number, (sender, answer)) = (self.count.replace(self.count.get() + 1), oneshot::channel());
        self.open.borrow_mut().insert(number, sender);
        let message = FromDriver::DriverRequest(number, Box::new(request));
        self.link.send(message, secret_channel.as_ref().map(AsFd::as_fd).as_slice()).await?;
        answer.await.context("the runner has hung up")
    }

    async fn listen(&self) -> io::Error {
        loop {
            match self.link.receive().await {
                Ok((ToDriver::Ask(number, Query::Reply(answer)), _)) => {
                    let sender = self.open.borrow_mut().remove(&number);
                    let _caller_cancelled = sender.is_some_and(|sender| sender.send(*answer).is_err());
                }
                Ok((other, _)) => return out_of_turn(&other),
                Err(error) => return error,
            }
        }
    }
}
