//! Serves the requests that the runner sends to a driver.

use std::collections::HashMap;
use std::io;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use habitat_api::Json;
use habitat_protocol::call::{Answer, Query};
use habitat_protocol::channel::{AsyncChannel, out_of_turn};
use habitat_protocol::message::{FromDriver, ToDriver};
use tokio_util::sync::CancellationToken;

/// Handles requests concurrently, until the runner disconnects. A handler's token is cancelled when its request is.
pub async fn serve(
    link: &AsyncChannel<FromDriver>,
    handle: impl AsyncFn(Json, CancellationToken) -> Answer,
) -> io::Error {
    let (mut working, mut open) = (FuturesUnordered::new(), HashMap::new());
    let work = async |number, request, cancelled| {
        let send = |answer| link.send(FromDriver::Answered(number, Box::new(answer)), &[]);
        if let Err(error) = send(handle(request, cancelled).await).await {
            let _runner_disconnected =
                send(Answer::error(format!("the answer cannot be passed on: {error}"))).await;
        }
        number
    };
    loop {
        tokio::select! {
            Some(number) = working.next() => drop(open.remove(&number)),
            received = link.receive() => match received {
                Ok((ToDriver::Ask(number, Query::Request(request)), _)) => {
                    let cancelled: &CancellationToken = open.entry(number).or_default();
                    working.push(work(number, request, cancelled.clone()));
                }
                Ok((ToDriver::Ask(number, Query::Cancel), _)) => {
                    open.get(&number).into_iter().for_each(CancellationToken::cancel);
                }
                Ok((other, _)) => return out_of_turn(&other),
                Err(error) => return error,
            },
        }
    }
}
