//! Many questions at once over one channel.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::{mpsc, watch};

use crate::channel::{AsyncChannel, Channel, log_end};
use crate::message::{
    FromChild, FromClient, FromWatcher, Message, Packet, ToClient, ToGuard, ToHolder, ToKeeper, ToWatcher,
};
use crate::mutex::lock;
use crate::permit::Permitted;
use crate::role::Role;
use habitat_api::progress::Progress;
use habitat_api::secret::Secret;
use habitat_api::{Code, Context, Fault, Method, Reply, Request, Scope};

type Answer<Q> = (<Q as Message>::Opposite, Vec<OwnedFd>);

/// Silence is counted in steps, so that a time in which this process was stopped or busy counts as one.
const QUIET_STEP: Duration = Duration::from_secs(5);
/// The first step ends with a ping, and the peer has the rest to answer.
const QUIET_STEPS: u32 = 7;

/// On whose behalf a request is made.
#[derive(Clone)]
pub enum Caller {
    Token(Secret),
    Owner(Context),
    Agent {
        context: Context,
        profile: Option<String>,
    },
    /// The agent program in whose jail this process runs.
    Session,
}

#[derive(Clone, PartialEq)]
enum State {
    Greeting,
    Open,
    Closed(io::ErrorKind, String),
}

/// The direction of a link in which questions go.
pub trait Questions: Message<Opposite: Permitted> {
    /// Asks a quiet peer for a sign of life. Only the warden takes long enough to answer to need it.
    const PING: Option<Self> = None;
    const CANCEL: Option<Self> = None;

    /// Set for a message that comes ahead of the answer.
    fn progress(_answer: &Self::Opposite) -> Option<&Progress> {
        None
    }
}

impl Questions for FromClient {
    const PING: Option<Self> = Some(Self::Ping);
    const CANCEL: Option<Self> = Some(Self::Cancel);

    fn progress(answer: &ToClient) -> Option<&Progress> {
        if let ToClient::Progress(progress) = answer { Some(progress) } else { None }
    }
}

impl Questions for ToWatcher {
    fn progress(answer: &FromWatcher) -> Option<&Progress> {
        if let FromWatcher::Progress(progress) = answer { Some(progress) } else { None }
    }
}

impl Questions for FromChild {}
impl Questions for ToGuard {}
impl Questions for ToHolder {}
impl Questions for ToKeeper {}

/// The asking end of a connection, by default one to the warden. Clones share it.
pub struct Client<Q: Questions = FromClient>(Arc<Shared<Q>>);

impl<Q: Questions> Clone for Client<Q> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

struct Shared<Q: Questions> {
    channel: AsyncChannel<Q>,
    peer: Role,
    last_id: AtomicU64,
    waiting: Mutex<HashMap<u64, mpsc::UnboundedSender<Answer<Q>>>>,
    state: watch::Sender<State>,
    /// How many packets have come.
    heard: AtomicU64,
    is_pinged: AtomicBool,
    is_silent: AtomicBool,
}

impl<Q: Questions> Client<Q> {
    /// Starts the handshake, if there is a token to show, without waiting for its answer. Needs a running
    /// runtime.
    pub fn new(socket: OwnedFd, local: Role, peer: Role, token: Option<&Secret>) -> io::Result<Self> {
        let channel = Channel::new(socket, local, peer);
        match token.map(|token| channel.greet(token)) {
            // A server that has already hung up may have said why.
            Some(Err(error))
                if !matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) =>
            {
                return Err(error);
            }
            _ => {}
        }
        let client = Self(Arc::new(Shared {
            channel: channel.into_async()?,
            peer,
            last_id: AtomicU64::new(0),
            waiting: Mutex::default(),
            state: watch::Sender::new(if token.is_some() { State::Greeting } else { State::Open }),
            heard: AtomicU64::new(0),
            is_pinged: AtomicBool::new(false),
            is_silent: AtomicBool::new(false),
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

    /// Whether the connection was ended because the warden had stopped answering.
    pub fn is_silent(&self) -> bool {
        self.0.is_silent.load(Ordering::Relaxed)
    }

    /// Sends a message that has no answer.
    pub async fn tell(&self, message: Q) -> io::Result<()> {
        self.0.channel.send(message, &[]).await
    }

    /// Sends a question and waits for its answer, unless the peer falls silent. Dropping the future cancels the
    /// question.
    pub async fn ask(&self, message: Q, descriptors: &[BorrowedFd<'_>]) -> io::Result<Answer<Q>> {
        self.ask_watched(message, descriptors, &watch::Sender::default()).await
    }

    /// The same, while `progress` shows how far the peer has come.
    pub async fn ask_watched(
        &self,
        message: Q,
        descriptors: &[BorrowedFd<'_>],
        progress: &watch::Sender<Progress>,
    ) -> io::Result<Answer<Q>> {
        self.ready().await?;
        let id = self.0.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let (sender, mut replies) = mpsc::unbounded_channel();
        self.waiting().insert(id, sender);
        let _question = OpenQuestion { client: self, id };
        let mut exchange = std::pin::pin!(async {
            let sent = self.0.channel.send_packet(Packet { id, message }, descriptors).await;
            sent.map_err(|error| match error.kind() {
                io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => self.lost(),
                _ => error,
            })?;
            loop {
                let answer = replies.recv().await.ok_or_else(|| self.lost())?;
                let Some(reached) = Q::progress(&answer.0) else { return Ok(answer) };
                // Once a request has begun, that is what counts if its answer is lost.
                if reached.begun().is_some() || progress.borrow().begun().is_none() {
                    progress.send_replace(reached.clone());
                }
            }
        });
        tokio::select! {
            biased;
            answer = &mut exchange => return answer,
            () = self.silence() => {}
        }
        if self.0.peer != Role::Warden {
            return Err(self.timed_out());
        }
        // A warden that wakes up then cannot say that it begins, and so does not. What it has said is still read.
        self.0.is_silent.store(true, Ordering::Relaxed);
        self.close();
        exchange.await
    }

    /// Ends when the peer has said nothing for too long.
    async fn silence(&self) {
        let (mut heard, mut steps) = (self.0.heard.load(Ordering::Relaxed), 0);
        while steps < QUIET_STEPS {
            tokio::time::sleep(QUIET_STEP).await;
            let before = std::mem::replace(&mut heard, self.0.heard.load(Ordering::Relaxed));
            steps = if heard == before { steps + 1 } else { 0 };
            if steps > 0
                && let Some(ping) = Q::PING
                && !self.0.is_pinged.swap(true, Ordering::Relaxed)
            {
                let client = self.clone();
                tokio::spawn(async move { client.tell(ping).await });
            }
        }
    }

    fn lost(&self) -> io::Error {
        if self.is_silent() {
            return self.timed_out();
        }
        io::Error::other(format!("the {} has stopped", self.0.peer.name()))
    }

    fn timed_out(&self) -> io::Error {
        let (peer, seconds) = (self.0.peer.name(), (QUIET_STEP * (QUIET_STEPS - 1)).as_secs());
        io::Error::new(
            io::ErrorKind::TimedOut,
            format!("the {peer} has not answered for {seconds} s (`anima service restart` replaces it)"),
        )
    }

    async fn read(self) {
        let Err(error) = self.pass_on_answers().await;
        log_end(self.0.peer, &error);
        self.0.channel.close();
        let why = match error.kind() {
            io::ErrorKind::UnexpectedEof => self.lost().to_string(),
            _ => error.to_string(),
        };
        self.0.state.send_replace(State::Closed(error.kind(), why));
        self.waiting().clear();
    }

    async fn pass_on_answers(&self) -> io::Result<Infallible> {
        if *self.0.state.borrow() == State::Greeting {
            self.0.channel.welcomed().await?;
            self.0.state.send_replace(State::Open);
        }
        loop {
            let (Packet { id, message }, descriptors) = self.0.channel.receive_packet().await?;
            self.0.heard.fetch_add(1, Ordering::Relaxed);
            self.0.is_pinged.store(false, Ordering::Relaxed);
            let is_progress = Q::progress(&message).is_some();
            let asker =
                if is_progress { self.waiting().get(&id).cloned() } else { self.waiting().remove(&id) };
            let _gave_up = asker.map(|asker| asker.send((message, descriptors)).is_ok());
        }
    }

    async fn wait_for(&self, reached: impl FnMut(&State) -> bool) -> State {
        let mut state = self.0.state.subscribe();
        state.wait_for(reached).await.expect("`self` holds the sender").clone()
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<u64, mpsc::UnboundedSender<Answer<Q>>>> {
        lock(&self.0.waiting)
    }
}

/// Withdraws a question that is dropped before its answer came.
struct OpenQuestion<'a, Q: Questions> {
    client: &'a Client<Q>,
    id: u64,
}

impl<Q: Questions> Drop for OpenQuestion<'_, Q> {
    fn drop(&mut self) {
        if self.client.waiting().remove(&self.id).is_some()
            && let Some(message) = Q::CANCEL
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let (client, cancel) = (self.client.clone(), Packet { id: self.id, message });
            runtime.spawn(async move { client.0.channel.send_packet(cancel, &[]).await });
        }
    }
}

impl Client<FromClient> {
    /// Asks the warden for something.
    pub async fn request<M: Method>(
        &self,
        caller: &Caller,
        method: M,
        descriptors: &[BorrowedFd<'_>],
    ) -> Result<M::Reply, Fault> {
        let progress = watch::Sender::default();
        let reply = self.request_watched(caller, method.into_request(), descriptors, &progress).await?;
        M::from_reply(reply).ok_or_else(wrong_answer)
    }

    /// The same, while `progress` shows how far the request has come.
    pub async fn request_watched(
        &self,
        caller: &Caller,
        request: Request,
        descriptors: &[BorrowedFd<'_>],
        progress: &watch::Sender<Progress>,
    ) -> Result<Reply, Fault> {
        let request = Box::new(request);
        let message = match caller.clone() {
            Caller::Session => FromClient::InSession(request),
            Caller::Token(bearer) => FromClient::WithToken { bearer, request },
            Caller::Owner(context) => FromClient::AsOwner { context: context.into(), request },
            Caller::Agent { context, profile } => {
                FromClient::AsAgent { context: context.into(), profile, request }
            }
        };
        match self.ask_warden(message, descriptors, progress).await? {
            ToClient::Answer(reply) => Ok(*reply?),
            _ => Err(wrong_answer()),
        }
    }

    /// Has the warden judge a token and a scope, without doing anything or counting against the rate.
    pub async fn check(&self, bearer: Secret, scope: Option<Scope>) -> Result<(), Fault> {
        done(self.ask_warden(FromClient::Check { bearer, scope }, &[], &watch::Sender::default()).await?)
    }

    /// Waits until the warden has room for a command's streams.
    pub async fn await_turn(&self, progress: &watch::Sender<Progress>) -> Result<(), Fault> {
        done(self.ask_warden(FromClient::AwaitTurn, &[], progress).await?)
    }

    async fn ask_warden(
        &self,
        message: FromClient,
        descriptors: &[BorrowedFd<'_>],
        progress: &watch::Sender<Progress>,
    ) -> Result<ToClient, Fault> {
        match self.ask_watched(message, descriptors, progress).await {
            Ok((answer, _)) => Ok(answer),
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                Err(Code::InvalidRequest.because(error.to_string()))
            }
            Err(error) => Err(progress.borrow().unanswered(&error)),
        }
    }
}

fn done(answer: ToClient) -> Result<(), Fault> {
    match answer {
        ToClient::Done => Ok(()),
        ToClient::Answer(Err(fault)) => Err(fault),
        _ => Err(wrong_answer()),
    }
}

pub fn wrong_answer() -> Fault {
    Code::Unavailable.because("the warden answered another question; run `anima service restart`")
}
