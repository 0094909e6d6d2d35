//! Many questions at once over one channel.

use std::collections::HashMap;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::{oneshot, watch};

use crate::api::{Code, Context, Fault, Method, Scope};
use crate::channel::{AsyncChannel, Channel, log_end, welcomed};
use crate::message::{Kind, Message, Packet};
use crate::mutex::lock;
use crate::permit::{Role, permitted};
use crate::secret::Secret;

type Answer = (Message, Vec<OwnedFd>);

/// On whose behalf a request is made.
#[derive(Clone)]
pub enum Caller {
    Token(Secret),
    Owner(Context),
    Agent { context: Context, profile: Option<String> },
}

#[derive(Clone, PartialEq)]
enum State {
    Greeting,
    Open,
    Closed(io::ErrorKind, String),
}

/// The asking end of a connection. Clones share it.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    channel: AsyncChannel,
    local: Role,
    peer: Role,
    last_id: AtomicU64,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Answer>>>,
    state: watch::Sender<State>,
}

impl Client {
    /// Starts the handshake, if there is a token to show, without waiting for its answer. Needs a running
    /// runtime.
    pub fn new(socket: OwnedFd, local: Role, peer: Role, token: Option<&Secret>) -> io::Result<Self> {
        let channel = Channel::new(socket, local, peer);
        token.map(|token| channel.greet(token)).transpose()?;
        let client = Self(Arc::new(Shared {
            channel: channel.into_async()?,
            local,
            peer,
            last_id: AtomicU64::new(0),
            waiting: Mutex::default(),
            state: watch::Sender::new(if token.is_some() { State::Greeting } else { State::Open }),
        }));
        tokio::spawn(client.clone().read());
        Ok(client)
    }

    /// Waits for the handshake's answer, which takes as long as the server takes to start.
    pub async fn ready(&self) -> io::Result<()> {
        match self.wait_for(|state| *state != State::Greeting).await {
            State::Closed(kind, why) => Err(io::Error::new(kind, why)),
            _ => Ok(()),
        }
    }

    /// Waits until the connection has ended.
    pub async fn closed(&self) {
        self.wait_for(|state| matches!(state, State::Closed(..))).await;
    }

    /// Ends the connection, for all its clones.
    pub fn close(&self) {
        self.0.channel.close();
    }

    pub fn is_closed(&self) -> bool {
        matches!(*self.0.state.borrow(), State::Closed(..))
    }

    /// Sends a message that has no answer.
    pub async fn tell(&self, message: Message) -> io::Result<()> {
        self.0.channel.send(message, &[]).await
    }

    /// Sends a question and waits for its answer. Dropping the future cancels the question.
    pub async fn ask(&self, message: Message, descriptors: &[BorrowedFd<'_>]) -> io::Result<Answer> {
        self.ready().await?;
        let id = self.0.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let (sender, answer) = oneshot::channel();
        self.waiting().insert(id, sender);
        let _question = Question { client: self, id };
        self.0.channel.send_packet(Packet { id, message }, descriptors).await?;
        answer.await.map_err(|_| io::Error::other(format!("the {} has stopped", self.0.peer.name())))
    }

    /// Asks the warden for something.
    pub async fn request<M: Method>(
        &self,
        caller: &Caller,
        method: M,
        descriptors: &[BorrowedFd<'_>],
    ) -> Result<M::Reply, Fault> {
        let request = Box::new(method.into_request());
        let message = match caller.clone() {
            Caller::Token(bearer) => Message::WithToken { bearer, request },
            Caller::Owner(context) => Message::AsOwner { context: context.into(), request },
            Caller::Agent { context, profile } => {
                Message::AsAgent { context: context.into(), profile, request }
            }
        };
        match self.ask(message, descriptors).await.map_err(unavailable)?.0 {
            Message::Answer(reply) => M::from_reply(*reply?).ok_or_else(wrong_answer),
            _ => Err(wrong_answer()),
        }
    }

    /// Has the warden judge a token and a scope, without doing anything or counting against the rate.
    pub async fn check(&self, bearer: Secret, scope: Option<Scope>) -> Result<(), Fault> {
        match self.ask(Message::Check { bearer, scope }, &[]).await.map_err(unavailable)?.0 {
            Message::Done => Ok(()),
            Message::Answer(Err(fault)) => Err(fault),
            _ => Err(wrong_answer()),
        }
    }

    async fn read(self) {
        let error = loop {
            let (packet, descriptors) = match self.0.channel.receive_packet().await {
                Ok(received) => received,
                Err(error) => break error,
            };
            if *self.0.state.borrow() == State::Greeting {
                match welcomed(packet.message) {
                    Ok(()) => drop(self.0.state.send_replace(State::Open)),
                    Err(error) => break error,
                }
            } else if let Some(asker) = self.waiting().remove(&packet.id) {
                let _gave_up = asker.send((packet.message, descriptors));
            }
        };
        log_end(self.0.peer, &error);
        self.0.channel.close();
        self.0.state.send_replace(State::Closed(
            error.kind(),
            match error.kind() {
                io::ErrorKind::UnexpectedEof => format!("the {} has stopped", self.0.peer.name()),
                _ => error.to_string(),
            },
        ));
        self.waiting().clear();
    }

    async fn wait_for(&self, reached: impl FnMut(&State) -> bool) -> State {
        let mut state = self.0.state.subscribe();
        state.wait_for(reached).await.expect("`self` holds the sender").clone()
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<u64, oneshot::Sender<Answer>>> {
        lock(&self.0.waiting)
    }
}

/// Withdraws a question that is dropped before its answer came.
struct Question<'a> {
    client: &'a Client,
    id: u64,
}

impl Drop for Question<'_> {
    fn drop(&mut self) {
        let Shared { local, peer, .. } = *self.client.0;
        if self.client.waiting().remove(&self.id).is_some()
            && permitted(local, peer, Kind::Cancel, 0)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let (client, cancel) = (self.client.clone(), Packet { id: self.id, message: Message::Cancel });
            runtime.spawn(async move { client.0.channel.send_packet(cancel, &[]).await });
        }
    }
}

fn unavailable(error: io::Error) -> Fault {
    match error.kind() {
        io::ErrorKind::InvalidInput => Code::InvalidRequest.because(error.to_string()),
        _ => Code::Unavailable.because(format!("the service is not available ({error}); try again")),
    }
}

fn wrong_answer() -> Fault {
    Code::Unavailable.because("the warden answered another question; run `anima service restart`")
}
