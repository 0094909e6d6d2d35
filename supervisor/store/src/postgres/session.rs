//! Statements on one connection.

use std::collections::{HashMap, VecDeque};
use std::future::poll_fn;
use std::sync::Arc;

use futures_util::future::maybe_done;
use futures_util::{FutureExt, TryStreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinHandle;
use tokio_postgres::{AsyncMessage, Client, Connection, RowStream, SimpleQueryMessage, Statement};

use super::columns::read_row;
use super::failure::Failure;
use super::pulse::Pulse;
use super::sharing::Membership;
use crate::{Row, Value, batch};

/// How many statements of a batch may be on their way at once.
const IN_FLIGHT: usize = 1024;
const MOST_PREPARED: usize = 256;

pub struct Session {
    client: Client,
    prepared: HashMap<String, Statement>,
    pulse: Pulse,
    connection: JoinHandle<()>,
    membership: Arc<Membership>,
}

impl Session {
    pub fn new<S, T>(
        (client, mut connection): (Client, Connection<S, T>),
        membership: Arc<Membership>,
    ) -> Self
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
        T: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let listener = membership.clone();
        let connection = async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
                if let AsyncMessage::Notification(notification) = message {
                    listener.hear(notification.payload());
                }
            }
            drop(connection);
            listener.news.notify_one();
        };
        let pulse = Pulse::default();
        Self {
            client,
            prepared: HashMap::new(),
            connection: tokio::spawn(pulse.clone().follow(connection)),
            pulse,
            membership,
        }
    }

    pub fn is_open(&self) -> bool {
        !self.client.is_closed()
    }

    pub fn pulse(&self) -> Pulse {
        self.pulse.clone()
    }

    pub async fn script(&self, statements: &str) -> Result<(), Failure> {
        Ok(self.client.batch_execute(statements).await?)
    }

    pub async fn query(&mut self, statement: &str, values: Vec<Value>) -> Result<Vec<Row>, Failure> {
        Ok(self.stream(statement, values).await?.and_then(async |row| read_row(&row)).try_collect().await?)
    }

    pub async fn stream(&mut self, statement: &str, values: Vec<Value>) -> Result<RowStream, Failure> {
        let statement = prepare(&self.client, &mut self.prepared, statement).await?;
        Ok(self.client.query_raw(&statement, values).await?)
    }

    /// The one number that the last of these statements gives.
    pub async fn last_number(&self, statements: &str) -> Result<Option<i64>, Failure> {
        let rows = self.client.simple_query(statements).await?.into_iter();
        let mut rows = rows
            .filter_map(|message| if let SimpleQueryMessage::Row(row) = message { Some(row) } else { None });
        Ok(rows.next_back().and_then(|row| row.try_get(0).ok()??.parse().ok()))
    }

    /// Ends a transaction, and says whether by `commit`. That waits for every answer, since the server knows nothing
    /// of a statement that failed to be sent.
    pub async fn finish(
        &mut self,
        statements: impl IntoIterator<Item = batch::Statement<'_>>,
        commit: &str,
    ) -> Result<bool, Failure> {
        let holds = self.pipeline(statements.into_iter()).await?;
        self.script(if holds { commit } else { "ROLLBACK" }).await.map(|()| holds)
    }

    /// Sends statements in order, without waiting for each answer. Says whether every guard has held.
    pub async fn pipeline(
        &mut self,
        statements: impl Iterator<Item = batch::Statement<'_>>,
    ) -> Result<bool, Failure> {
        let (client, mut sent) = (&self.client, VecDeque::new());
        let mut statements = statements.peekable();
        while let Some(batch::Statement { text, values, is_guard }) = statements.next() {
            let statement = prepare(client, &mut self.prepared, text).await;
            let mut answer = Box::pin(maybe_done(async move {
                client.execute_raw(&statement?, values).await.map(|rows| rows > 0 || !is_guard)
            }));
            // The first poll sends it.
            (&mut answer).now_or_never();
            sent.push_back(answer);
            let room = if statements.peek().is_some() { IN_FLIGHT } else { 0 };
            if sent.len() > room {
                for mut answer in sent.drain(..sent.len() - room / 2) {
                    (&mut answer).await;
                    if answer.as_mut().take_output().transpose()? == Some(false) {
                        return Ok(false);
                    }
                }
            }
        }
        Ok(true)
    }
}

impl Drop for Session {
    /// It would otherwise wait for a silent server's answers for ever.
    fn drop(&mut self) {
        self.connection.abort();
        self.membership.session_dropped.notify_one();
    }
}

async fn prepare(
    client: &Client,
    prepared: &mut HashMap<String, Statement>,
    text: &str,
) -> Result<Statement, tokio_postgres::Error> {
    if let Some(statement) = prepared.get(text) {
        return Ok(statement.clone());
    }
    if prepared.len() >= MOST_PREPARED {
        prepared.clear();
    }
    let statement = client.prepare(text).await?;
    prepared.insert(text.to_owned(), statement.clone());
    Ok(statement)
}
