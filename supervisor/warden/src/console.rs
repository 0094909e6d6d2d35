//! The console's sign-in, and its view of the processes.

use std::cell::RefCell;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use habitat_api::secret::{Secret, random};
use habitat_api::{
    Code, Context, CreateToken, CreatedToken, Fault, List, OWNER_SUBJECT, ProcessInfo, SIGN_IN_CODE_SECONDS,
    Time,
};
use habitat_protocol::message::Message;
use habitat_protocol::processes::arrange;

use crate::faults::supervisor_stopped;
use crate::principal::Principal;
use crate::warden::Warden;

const SESSION: &str = "12h";

/// Each with its end, and the place where the owner asked for it.
#[derive(Default)]
pub struct SignInCodes(RefCell<Vec<(Secret, Time, Context)>>);

impl SignInCodes {
    pub fn make(&self, context: Context, now: Time) -> String {
        let (code, mut codes) = (BASE64_URL_SAFE_NO_PAD.encode(random::<32>()), self.0.borrow_mut());
        codes.retain(|(_, end, _)| now < *end);
        codes.push((
            Secret::new(code.as_str()),
            now.after(Duration::from_secs(SIGN_IN_CODE_SECONDS)),
            context,
        ));
        code
    }

    fn take(&self, given: &Secret, now: Time) -> Option<Context> {
        let mut codes = self.0.borrow_mut();
        let found = codes.iter().position(|(code, end, _)| code == given && now < *end)?;
        Some(codes.swap_remove(found).2)
    }
}

impl Warden {
    pub async fn sign_in(&self, code: &Secret) -> Result<CreatedToken, Fault> {
        let context = self.sign_in_codes.take(code, Time::now()).ok_or_else(|| {
            Code::Unauthorized.because("this link has been used or has expired; run `anima console` again")
        })?;
        let (name, expires) = ("console".to_owned(), Some(SESSION.to_owned()));
        // The owner must get in to see that profiles.yaml is broken.
        let profiles = self.profiles().await.map(|all| all.names_for(&context)).unwrap_or_default();
        let create = CreateToken { id: OWNER_SUBJECT, name, expires, profiles, ..CreateToken::default() };
        self.create_token(&Principal::owner(context), create).await
    }

    pub async fn list_processes(&self) -> Result<List<ProcessInfo>, Fault> {
        let Ok((Message::Sightings(seen), _)) = self.supervisor.ask(Message::ShowTree, &[]).await else {
            return Err(supervisor_stopped());
        };
        let statuses = seen.iter().map(|one| (one.pid, &one.status));
        let cmdline = |pid| seen.iter().find(|one| one.pid == pid)?.cmdline.clone();
        Ok(List { items: arrange(self.boot.supervisor_pid, statuses, cmdline) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_works_once_and_only_in_its_time() {
        let (codes, end) = (SignInCodes::default(), Time(SIGN_IN_CODE_SECONDS as i64 * 1000));
        let [first, second] = [(); 2].map(|()| Secret::new(codes.make(Context::default(), Time(0))));
        assert!(codes.take(&Secret::new(""), Time(0)).is_none());
        assert!(codes.take(&first, Time(end.0 - 1)).is_some());
        assert!(codes.take(&first, Time(end.0 - 1)).is_none());
        assert!(codes.take(&second, end).is_none());
    }
}
