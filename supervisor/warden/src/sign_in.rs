//! The console's sign-in. The owner's command makes a one-time code, which the page exchanges for a token.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use habitat_api::secret::{Secret, random};
use habitat_api::{
    Code, Context, CreateToken, CreatedToken, Fault, OWNER_SUBJECT, SIGN_IN_CODE_SECONDS, Time,
};
use habitat_policy::principal::Principal;

use crate::profile_files::ProfileFiles;
use crate::tokens::Tokens;

const SESSION: &str = "12h";

/// Each with its expiry, and the context in which the owner asked for it.
#[derive(Default)]
struct SignInCodes(RefCell<Vec<(Secret, Time, Context)>>);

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

pub struct SignIn {
    profiles: Rc<ProfileFiles>,
    tokens: Rc<Tokens>,
    codes: SignInCodes,
}

impl SignIn {
    pub(crate) fn new(profiles: &Rc<ProfileFiles>, tokens: &Rc<Tokens>) -> Rc<Self> {
        Rc::new(Self { profiles: profiles.clone(), tokens: tokens.clone(), codes: SignInCodes::default() })
    }

    pub fn make_code(&self, context: Context) -> String {
        self.codes.make(context, Time::now())
    }

    pub async fn redeem(&self, code: &Secret) -> Result<CreatedToken, Fault> {
        let context = self.codes.take(code, Time::now()).ok_or_else(|| {
            Code::Unauthorized.because("this link has been used or has expired; run `anima console` again")
        })?;
        let (name, expires) = ("console".to_owned(), Some(SESSION.to_owned()));
        // The owner must get in to see that profiles.yaml is broken.
        let profiles = self.profiles.load().await.map(|all| all.names_for(&context)).unwrap_or_default();
        let create = CreateToken { id: OWNER_SUBJECT, name, expires, profiles, ..CreateToken::default() };
        self.tokens.create(&Principal::owner(context), create).await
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
