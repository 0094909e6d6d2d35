//! `browser_type` with a secret. Its value goes from the vault-keeper to the runner, and only for a field that may have it.

use std::rc::Rc;

use habitat_api::tools::{BrowserRequest, TypedSecret};
use habitat_api::{Code, Fault, Json, ToolResult};

use super::LIMIT;
use crate::calls::{Asked, Calling, Order};
use crate::connections::Caller;
use crate::secrets::Typing;
use crate::warden::Warden;

impl Warden {
    pub(super) async fn type_secret(
        self: &Rc<Self>,
        calling: &Calling<'_>,
        asked: &mut Asked,
        r#ref: String,
        secret: TypedSecret,
        caller: &mut Caller,
    ) -> Result<ToolResult, Fault> {
        let Calling { who, profile, .. } = *calling;
        let request = |Typing { field, addresses, .. }: &Typing, value| {
            let (r#ref, field, addresses) = (r#ref.clone(), field.clone(), addresses.clone());
            Json::of(&BrowserRequest::TypeSecret { r#ref, field, addresses, value })
        };
        let mut typing = self.secret_to_type(who, profile, &secret).await?;
        let browser = self.browser(calling, asked).await?;
        let trial = browser.wait(browser.process.ask(request(&typing, None)), LIMIT, caller).await?;
        if trial.is_error {
            return Err(Code::Conflict.because(trial.text));
        }
        if let Some(approved) = typing.secrets.unapproved.first().map(|item| item.id) {
            if let Some(pending) = self.consent_to_items(calling, asked, &typing.secrets, caller).await? {
                return Ok(pending);
            }
            let profiles = self.profiles().await?;
            let profile = calling.profile_anew(&profiles, &asked.tool)?;
            typing = self.secret_to_type(who, profile, &secret).await?;
            if typing.secrets.unapproved.iter().any(|item| item.id != approved) {
                return Err(Code::Conflict.because("the vault changed while the owner was asked; call again"));
            }
        }
        let username = typing.secrets.plain.pop().map(|(_, username)| username);
        let order = Order {
            request: request(&typing, username),
            secret: typing.secrets.wanted.pop(),
            items: typing.secrets.items,
        };
        self.ask_long_lived(&browser, asked, order, LIMIT, caller).await
    }
}
