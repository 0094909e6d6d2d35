//! The warden's listeners, and the requests of the gateway, the CLI and clients.

use std::cell::RefCell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use habitat_protocol::account::uid_of;
use habitat_protocol::api::{Code, Reply, Request};
use habitat_protocol::call::Steer;
use habitat_protocol::channel::{AsyncChannel, log_end};
use habitat_protocol::message::{Message, Packet};
use habitat_protocol::permit::Role;
use habitat_protocol::secret::Secret;
use tokio::sync::mpsc;
use tokio::task::spawn_local;
use tokio_seqpacket::{UnixSeqpacket, UnixSeqpacketListener};

use crate::audit::{Entry, Origin};
use crate::warden::Warden;

/// Those that a client has made, which end with its connection.
type Conversations = Rc<RefCell<Vec<String>>>;

/// What the caller does while it waits for its answer.
pub struct Caller(mpsc::UnboundedReceiver<Steer>);

impl Caller {
    /// It has gone once the sender is dropped.
    pub fn pair() -> (mpsc::UnboundedSender<Steer>, Self) {
        let (sender, steered) = mpsc::unbounded_channel();
        (sender, Self(steered))
    }

    /// `None` once the caller has cancelled or gone.
    pub async fn next(&mut self) -> Option<Steer> {
        self.0.recv().await
    }

    /// Leaves what the caller has steered for later.
    pub fn has_gone(&self) -> bool {
        self.0.is_closed()
    }

    /// Waits for `work`, unless the caller goes first or gives up with a signal.
    pub async fn unless_gone<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let gone = async { while let Some(Steer::Resize(_)) = self.next().await {} };
        tokio::select! {
            biased;
            done = work => Some(done),
            () = gone => None,
        }
    }
}

pub async fn accept(warden: Rc<Warden>, mut listener: UnixSeqpacketListener, role: Role) {
    for connection in 1.. {
        match listener.accept().await {
            Ok(socket) => {
                let warden = warden.clone();
                spawn_local(async move {
                    if let Err(error) = greet(&warden, socket, role, connection).await {
                        log_end(role, &error);
                    }
                });
            }
            Err(error) => {
                tracing::error!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn greet(warden: &Rc<Warden>, socket: UnixSeqpacket, role: Role, connection: u64) -> io::Result<()> {
    let tokens = &warden.boot.tokens;
    let token = match role {
        Role::Gateway => &tokens.gateway,
        Role::Runner => &tokens.runner,
        // Each of its requests shows a bearer token instead.
        Role::Client => &Secret::default(),
        _ => &tokens.cli,
    };
    let uid = uid_of(warden.boot.accounts.as_ref(), role);
    let channel = AsyncChannel::accept(socket, Role::Warden, role, uid, token).await?;
    if role == Role::Runner {
        return warden.pool.offer(channel).await;
    }
    let channel = Rc::new(channel);
    let _client = (role != Role::Gateway).then(|| warden.activity.client());
    let made = (role == Role::Client).then(Conversations::default);
    let Err(error) = serve(warden, &channel, connection, &made).await;
    channel.close();
    if let Some(made) = made.map(|made| made.take()) {
        warden.close_conversations(|conversation| made.contains(&conversation.id)).await;
    }
    if role == Role::Cli {
        if warden.vault.forget(connection) {
            let _only_a_note =
                warden.audit.append(vec![Entry::new("vault.locked", Origin::service())], |_, _| {}).await;
        }
        if warden.activity.stay_on(connection) {
            warden.jobs.look_again();
        }
        warden.backup.forget(connection).await;
        warden.close_conversations(|conversation| conversation.connection == Some(connection)).await;
    }
    Err(error)
}

/// A request is never cut off in the middle. It is told that its caller has gone, and ends in good order.
async fn serve(
    warden: &Rc<Warden>,
    channel: &Rc<AsyncChannel>,
    connection: u64,
    made: &Option<Conversations>,
) -> io::Result<Infallible> {
    let open: Rc<RefCell<HashMap<u64, mpsc::UnboundedSender<Steer>>>> = Rc::default();
    loop {
        let (Packet { id, message }, descriptors) = channel.receive_packet().await?;
        match message {
            Message::Cancel => drop(open.borrow_mut().remove(&id)),
            Message::Steer(steer) => {
                // Only `anima run` steers, and it has one request.
                let _just_ended = open.borrow().values().next().map(|request| request.send(steer));
            }
            message => {
                let (sender, caller) = Caller::pair();
                open.borrow_mut().insert(id, sender);
                let (warden, channel, open) = (warden.clone(), channel.clone(), Rc::downgrade(&open));
                // A watcher waits for ever, and must not keep the service from stopping or making way.
                let is_watching = matches!(&message, Message::AsOwner { request, .. } | Message::WithToken { request, .. }
                    if matches!(**request, Request::WatchApprovals(_) | Request::AwaitOpenings(_) | Request::AnswerOpenings(_) | Request::ListEvents(_)));
                let work = (!is_watching).then(|| warden.activity.work());
                let made = made.clone();
                spawn_local(async move {
                    let message = warden.answer(message, descriptors, connection, caller).await;
                    if let (Some(made), Message::Answer(Ok(reply))) = (made, &message)
                        && let Reply::CreateConversation(conversation) = &**reply
                    {
                        made.borrow_mut().push(conversation.conversation_id.clone());
                    }
                    open.upgrade().inspect(|open| drop(open.borrow_mut().remove(&id)));
                    if let Err(error) = channel.send_packet(Packet { id, message }, &[]).await {
                        let fault = Code::Unavailable.because(format!("the answer cannot be sent: {error}"));
                        let _gone = channel
                            .send_packet(Packet { id, message: Message::Answer(Err(fault)) }, &[])
                            .await;
                    }
                    drop(work);
                });
            }
        }
    }
}
