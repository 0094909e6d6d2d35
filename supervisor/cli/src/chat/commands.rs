//! The slash commands. Each prints a response at once, and none is sent to the model.

use anyhow::{Context, bail, ensure};
use habitat_api::secret::Secret;
use habitat_api::tools::is_offered_to_workers;
use habitat_api::{CapabilityMask, CloseConversation, CreateConversation, GetMaster, ListTools};

use super::Chat;
use crate::print;
use crate::vault::password::Passwords;
use crate::vault::unlock;

#[derive(Clone, Copy, PartialEq)]
pub enum Command {
    Help,
    New,
    Mask,
    Tools,
    Unlock,
    Lock,
    Stop,
}

const COMMANDS: [(&str, Command, &str); 7] = [
    ("/help", Command::Help, "show this list"),
    ("/new", Command::New, "start a new conversation"),
    ("/mask", Command::Mask, "show the mask; with names of profiles or masks, narrow it"),
    ("/tools", Command::Tools, "list the tools that the model may call"),
    ("/unlock", Command::Unlock, "unlock the User library; it asks for the master password"),
    ("/lock", Command::Lock, "lock the User library"),
    ("/stop", Command::Stop, "stop the model and what it runs, as Ctrl-C does"),
];

impl Command {
    pub fn starts(line: &str) -> bool {
        Self::of(line).is_some()
    }

    fn of(line: &str) -> Option<Self> {
        let word = line.split_whitespace().next()?;
        COMMANDS.iter().find(|(name, ..)| name.eq_ignore_ascii_case(word)).map(|(_, command, _)| *command)
    }
}

impl Chat<'_> {
    /// Runs a slash command. No error quotes the line, which may hold a password.
    pub(super) async fn run_slash_command(&mut self, line: &str) -> anyhow::Result<()> {
        let command =
            Command::of(line).context("there is no such command, and nothing was sent; see /help")?;
        let names = Vec::from_iter(line.split_whitespace().skip(1).map(str::to_owned));
        match command {
            Command::Mask => self.narrow(names).await,
            Command::Unlock if !names.is_empty() => {
                bail!("nothing was sent; type /unlock alone, and it asks for the password without showing it")
            }
            _ if !names.is_empty() => bail!("this command takes no arguments, and nothing was sent"),
            Command::Help => print::table(COMMANDS.map(|(name, _, what)| [name.to_owned(), what.to_owned()])),
            Command::New => {
                print::notice("starting a new conversation");
                self.leave().await?;
                self.mask.clone_from(&self.arguments.mask);
                print::notice("the model now knows nothing of what was said");
                Ok(())
            }
            Command::Tools => self.list_tools().await,
            Command::Unlock => self.unlock().await,
            Command::Lock => {
                print::notice("locking the User library");
                unlock::lock(self.here).await
            }
            Command::Stop => self.stop().await,
        }
    }

    pub(super) async fn narrow(&mut self, names: Vec<String>) -> anyhow::Result<()> {
        if !names.is_empty() {
            let conversation_id = self.conversation(names.clone()).await?;
            self.session.ask(CloseConversation { conversation_id }).await?;
        }
        self.mask.extend(names);
        self.mask.sort();
        self.mask.dedup();
        print::notice(match self.mask.join(", ") {
            mask if mask.is_empty() => "there is no mask, so the profile alone decides".to_owned(),
            mask if self.turn.is_some() => format!("the mask is {mask}, from the next message on"),
            mask => format!("the mask is {mask}"),
        });
        Ok(())
    }

    async fn list_tools(&self) -> anyhow::Result<()> {
        // A hosted server may have to start.
        print::notice("looking for the tools");
        let conversation_id = self.conversation(self.mask.clone()).await?;
        let list = ListTools {
            conversation_id: Some(conversation_id.clone()),
            profile: self.arguments.profile.clone(),
        };
        let tools = self.session.ask(list).await;
        self.session.ask(CloseConversation { conversation_id }).await?;
        let names = tools?.items.into_iter().map(|tool| tool.name).filter(|name| is_offered_to_workers(name));
        let names = Vec::from_iter(names).join(" ");
        print::line(if names.is_empty() { "there are none" } else { &names })
    }

    async fn conversation(&self, presets: Vec<String>) -> anyhow::Result<String> {
        let create = CreateConversation { capability_mask: Some(CapabilityMask { presets }) };
        Ok(self.session.ask(create).await?.conversation_id)
    }

    async fn unlock(&mut self) -> anyhow::Result<()> {
        print::notice("unlocking the User library");
        let passwords = if self.input.is_terminal {
            self.input.discard_type_ahead().map(|()| Passwords::Typed)?
        } else {
            Passwords::Lines(
                self.input.line().await?.iter().map(|line| Secret::new(line.as_bytes())).collect(),
            )
        };
        let is_set = self.session.ask(GetMaster::default()).await?.config.is_some();
        ensure!(is_set, "there is no master password yet; set one with `anima vault passwd`");
        unlock::unlock(&self.session, &self.here.home, passwords).await.context("not unlocked")
    }
}
