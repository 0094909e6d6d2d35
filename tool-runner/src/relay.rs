//! Relays the warden's requests to the call's driver, and its masked answers back. The driver's own requests go the
//! other way.

use std::cell::RefCell;
use std::collections::HashSet;
use std::future::pending;
use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use habitat_api::Denial;
use habitat_api::limits::JSON_DEPTH;
use habitat_broker::Broker;
use habitat_protocol::call::{Answer, DriverRequest, Query};
use habitat_protocol::channel::AsyncChannel;
use habitat_protocol::message::{FromDriver, FromRunner, ToDriver};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::output::Output;
use crate::report;

/// How long to wait for the driver's channel to close after the jail has ended. It stays open if its other end was
/// passed to a process outside.
const WAIT_AFTER_EXIT: Duration = Duration::from_secs(1);

pub struct Relay<'a> {
    pub driver: AsyncChannel<ToDriver>,
    pub output: &'a Output<'a>,
    pub broker: &'a Broker,
    /// Derives denials from the text of an error.
    pub explain: &'a dyn Fn(&str) -> Vec<Denial>,
}

impl Relay<'_> {
    /// Returns when the driver has exited.
    pub async fn run(&self, mut queries: UnboundedReceiver<(u64, Query)>) -> io::Result<()> {
        let open = RefCell::new(HashSet::new());
        let ask = async {
            while let Some((number, query)) = queries.recv().await {
                let query = match query {
                    Query::Mask(result) => {
                        self.answer(number, Answer { result, ..Answer::default() }).await?;
                        continue;
                    }
                    Query::RequestWith(mut request, tag) => {
                        let value = self.output.masks.take_tagged(&tag)?;
                        request.0["value"] = String::from_utf8_lossy(value.expose()).into();
                        Query::Request(request)
                    }
                    other => other,
                };
                match query {
                    Query::Cancel => open.borrow_mut().remove(&number),
                    Query::Reply(_) => true,
                    _ => open.borrow_mut().insert(number),
                };
                let _has_ended = self.driver.send(ToDriver::Ask(number, query), &[]).await;
            }
            pending().await
        };
        let receive = async {
            loop {
                match self.driver.receive().await {
                    Ok((FromDriver::Answered(number, answer), _)) => {
                        if open.borrow_mut().remove(&number) {
                            self.answer(number, self.checked(*answer)).await?;
                        }
                    }
                    Ok((FromDriver::DriverRequest(number, mut request), secret_channel)) => {
                        if let DriverRequest::Permission(permission) = &mut *request {
                            self.output.masks.receive_pending()?;
                            self.output.masks.mask_json(&mut permission.0);
                        }
                        let request = FromRunner::DriverRequest(number, request);
                        self.output
                            .warden
                            .send(request, &Vec::from_iter(secret_channel.iter().map(AsFd::as_fd)))
                            .await?;
                    }
                    _ => break,
                }
            }
            self.driver.close();
            Ok(())
        };
        let time_out = async {
            self.output.until(|progress| progress.has_ended).await;
            tokio::time::sleep(WAIT_AFTER_EXIT).await;
        };
        tokio::select! {
            failed = ask => failed,
            received = receive => received,
            () = time_out => Ok(()),
        }
    }

    fn checked(&self, mut answer: Answer) -> Answer {
        // Once wrapped in a message, it could exceed the next process's limit on nesting.
        if answer.result.is_too_deep() {
            answer = Answer::error(format!("the answer nests deeper than the limit of {JSON_DEPTH}"));
        }
        answer.denials = self.broker.take_denials();
        if answer.is_error {
            answer.denials.extend((self.explain)(&answer.text));
        }
        answer
    }

    async fn answer(&self, number: u64, mut answer: Answer) -> io::Result<()> {
        let masks = self.output.masks;
        masks.receive_pending()?;
        // Take the larger count and not the sum, because the structured result mostly repeats the text.
        answer.masked = masks.mask_string(&mut answer.text).max(masks.mask_json(&mut answer.result.0));
        report::mask_denials(&mut answer.denials, masks);
        self.output.warden.send(FromRunner::Answered(number, Box::new(answer)), &[]).await
    }
}
