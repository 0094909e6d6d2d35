//! The warden's listeners, and the requests of the gateway, the CLI and clients.

use std::cell::RefCell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;

use habitat_api::progress::Effect;
use habitat_api::secret::Secret;
use habitat_api::{Code, Fault, Reply, Request};
use habitat_policy::principal::{Origin, Principal};
use habitat_protocol::account::uid_of;
use habitat_protocol::call::CallControl;
use habitat_protocol::channel::{AsyncChannel, log_end, out_of_turn};
use habitat_protocol::codec;
use habitat_protocol::codec::Wait;
use habitat_protocol::conditions::Conditions;
use habitat_protocol::message::{FromClient, Handshake, Packet, ToClient};
use habitat_protocol::role::Role;
use tokio::sync::mpsc;
use tokio::task::spawn_local;
use tokio_seqpacket::{UnixSeqpacket, UnixSeqpacketListener};

use super::{Features, Service};
use crate::audit::Entry;
use crate::caller::{Caller, ReplyTo};

/// The conversations that a client has made, which end with its connection.
type OwnConversations = Rc<RefCell<Vec<String>>>;

/// What is known of a connection before its first request.
#[derive(Default)]
pub(super) struct Peer {
    pub connection: u64,
    pub made: Option<OwnConversations>,
    /// Set for a connection from an agent program's jail.
    pub session: Option<Principal>,
    pub conditions: Option<Rc<Conditions>>,
}

impl<F: Features> Service<F> {
    pub async fn accept(self: Rc<Self>, mut listener: UnixSeqpacketListener, role: Role) {
        for connection in 1.. {
            match listener.accept().await {
                Ok(socket) => {
                    let place = match self.warden.admission.connection(role) {
                        Ok(place) => place,
                        Err(fault) => {
                            refuse(&socket, fault);
                            continue;
                        }
                    };
                    let service = self.clone();
                    spawn_local(async move {
                        let _place = place;
                        if let Err(error) = service.greet(socket, role, connection).await {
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

    async fn greet(self: &Rc<Self>, socket: UnixSeqpacket, role: Role, connection: u64) -> io::Result<()> {
        let tokens = &self.boot.tokens;
        let token = match role {
            Role::Gateway => &tokens.gateway,
            Role::Runner => &tokens.runner,
            // Each of its requests shows a bearer token instead.
            Role::Client => &Secret::default(),
            _ => &tokens.cli,
        };
        let uid = uid_of(self.boot.accounts.as_ref(), role);
        if role == Role::Runner {
            let channel = AsyncChannel::accept(socket, Role::Warden, role, uid, token).await?;
            return self.warden.runners.pool.offer(channel).await;
        }
        let channel = Rc::new(AsyncChannel::accept(socket, Role::Warden, role, uid, token).await?);
        let _client = (role != Role::Gateway).then(|| self.warden.activity.client());
        let made = (role == Role::Client).then(OwnConversations::default);
        let Err(error) =
            self.serve(&channel, Peer { connection, made: made.clone(), ..Peer::default() }).await;
        channel.close();
        if let Some(made) = made.map(|made| made.take()) {
            self.warden.conversations.close_all(|conversation| made.contains(&conversation.id)).await;
        }
        if role == Role::Cli {
            if self.warden.vault.forget(connection) {
                let _only_a_note = self
                    .warden
                    .audit
                    .append(vec![Entry::new("vault.locked", Origin::service())], |_, _| {})
                    .await;
            }
            if self.warden.activity.cancel_retirement(connection) {
                self.features.resume();
            }
            self.warden.backup.forget(connection).await;
            self.warden
                .conversations
                .close_all(|conversation| conversation.connection == Some(connection))
                .await;
        }
        Err(error)
    }

    /// A request is never cut off in the middle. It is told that its caller has gone, and ends in good order.
    pub(super) async fn serve(
        self: &Rc<Self>,
        channel: &Rc<AsyncChannel<ToClient>>,
        Peer { connection, made, session, mut conditions }: Peer,
    ) -> io::Result<Infallible> {
        let open: Rc<RefCell<HashMap<u64, mpsc::UnboundedSender<CallControl>>>> = Rc::default();
        let (mut _user, mut _turn) = (None, None);
        loop {
            let (Packet { id, message }, descriptors) = channel.receive_packet().await?;
            let reply = ReplyTo { channel: channel.clone(), id };
            match message {
                FromClient::Cancel => drop(open.borrow_mut().remove(&id)),
                FromClient::ClientControl(control) => {
                    // Only `anima run` sends these, and it has one request.
                    let _just_ended =
                        open.borrow().values().next().map(|request| request.send(control.into()));
                }
                FromClient::Ping => reply.send(ToClient::Done).await?,
                FromClient::Introduce { conditions: theirs, runs_commands, may_replace } => {
                    let (ceiling, is_on_demand) =
                        (Conditions::ceiling(), self.boot.bound_addresses.is_empty());
                    if may_replace && is_on_demand && ceiling.is_bettered_by(&theirs, runs_commands) {
                        self.warden.activity.leave_if_unused();
                    }
                    if self.warden.activity.is_leaving() {
                        reply.send(ToClient::Leaving).await?;
                        continue;
                    }
                    _user = Some(self.warden.activity.user());
                    reply.send(ToClient::Shortfalls(ceiling.shortfalls(&theirs))).await?;
                    conditions = Some(Rc::from(theirs));
                }
                FromClient::AwaitTurn if _turn.is_some() => return Err(out_of_turn(&FromClient::AwaitTurn)),
                FromClient::AwaitTurn => {
                    let (stays, caller) = Caller::connected(reply.clone(), None);
                    _turn = Some(stays);
                    spawn_local(self.clone().hold_a_turn(caller, reply));
                }
                message => {
                    let (sender, caller) = Caller::connected(reply.clone(), conditions.clone());
                    open.borrow_mut().insert(id, sender);
                    let (service, open) = (self.clone(), Rc::downgrade(&open));
                    // A watcher waits for ever, and must not keep the service from stopping or making way.
                    let is_watching = matches!(&message, FromClient::AsOwner { request, .. } | FromClient::WithToken { request, .. }
                    if matches!(**request, Request::WatchApprovals(_) | Request::AwaitOpenings(_) | Request::AnswerOpenings(_) | Request::ListEvents(_)));
                    let work = (!is_watching).then(|| self.warden.activity.work());
                    let (made, session) = (made.clone(), session.clone());
                    spawn_local(async move {
                        let (message, is_done) =
                            service.begin_and_answer(message, descriptors, connection, session, caller).await;
                        if let (Some(made), ToClient::Answer(Ok(reply))) = (made, &message)
                            && let Reply::CreateConversation(conversation) = &**reply
                        {
                            made.borrow_mut().push(conversation.conversation_id.clone());
                        }
                        open.upgrade().inspect(|open| drop(open.borrow_mut().remove(&id)));
                        if let Err(error) = reply.send(message).await {
                            let done = if is_done { "the request was carried out, but " } else { "" };
                            let fault = Code::Unavailable
                                .because(format!("{done}the answer cannot be sent: {error}"));
                            let _gone = reply.send(ToClient::Answer(Err(fault))).await;
                        }
                        drop(work);
                    });
                }
            }
        }
    }

    /// The turn lasts as long as the connection.
    async fn hold_a_turn(self: Rc<Self>, mut caller: Caller, reply: ReplyTo) {
        let _work = self.warden.activity.work();
        match caller.queue(self.warden.admission.turn(), || self.warden.admission.reason_to_wait()).await {
            Some(Ok(_turn)) => {
                let _gone = reply.send(ToClient::Done).await;
                caller.next().await;
            }
            Some(Err(fault)) => drop(reply.send(ToClient::Answer(Err(fault))).await),
            None => {}
        }
    }

    /// Also says whether the request has had an effect.
    async fn begin_and_answer(
        self: &Rc<Self>,
        message: FromClient,
        descriptors: Vec<OwnedFd>,
        connection: u64,
        session: Option<Principal>,
        caller: Caller,
    ) -> (ToClient, bool) {
        let effect = match &message {
            FromClient::AsOwner { request, .. }
            | FromClient::AsAgent { request, .. }
            | FromClient::InSession(request)
            | FromClient::WithToken { request, .. } => request.effect(),
            _ => Effect::None,
        };
        // A call may wait long before it begins, and says so itself.
        if !matches!(effect, Effect::None | Effect::Call)
            && !caller.tell_begun(self.warden.audit.begun(None)).await
        {
            return (ToClient::Answer(Err(Code::Unavailable.because("the request was given up"))), false);
        }
        let mut answer = self.answer(message, descriptors, connection, session, caller).await;
        if let ToClient::Answer(Err(Fault { code: Code::Unavailable, message, .. })) = &mut answer
            && let Some(hint) = Conditions::ceiling().file_size_hint()
        {
            *message = format!("{message}; {hint}");
        }
        let has_effect = effect != Effect::None && matches!(answer, ToClient::Answer(Ok(_)));
        (answer, has_effect)
    }
}

/// Sends the refusal as the handshake's answer. It does not wait, since the service is short of descriptors.
pub(super) fn refuse(socket: &UnixSeqpacket, fault: Fault) {
    let refusal = codec::encode(&Packet { id: 0, message: Handshake::Failed(fault.message) });
    let _gone = refusal.and_then(|refusal| codec::send(socket, &refusal, &[], Wait::No));
}
