//! The browser's tools. Chromium is a long-lived call of the conversation, and its driver does the work.

mod plan;
mod typing;

use std::rc::Rc;
use std::time::Duration;

use habitat_api::tools::{BrowserRequest, BrowserType, TypedSecret};
use habitat_api::{Code, Fault, Json, ToolResult};
use serde_json::json;

use crate::calls::{Asked, Calling, Engagement, Order};
use crate::connections::Caller;
use crate::warden::Warden;

/// Of the long-lived call, and of its own call in the audit.
const NAME: &str = "browser";
/// Past the driver's patience with a page that loads, and within a client's with us.
const LIMIT: Duration = Duration::from_secs(55);

pub enum BrowserWish {
    Plain(BrowserRequest),
    Secret { r#ref: String, secret: TypedSecret },
}

impl TryFrom<BrowserType> for BrowserWish {
    type Error = Fault;

    fn try_from(BrowserType { r#ref, text, secret }: BrowserType) -> Result<Self, Fault> {
        match (text, secret) {
            (Some(text), None) => Ok(Self::Plain(BrowserRequest::Type { r#ref, text })),
            (None, Some(secret)) => Ok(Self::Secret { r#ref, secret }),
            _ => Err(Code::InvalidArguments.because("give either `text` or `secret`")),
        }
    }
}

impl Warden {
    pub async fn use_browser(
        self: &Rc<Self>,
        calling: &Calling<'_>,
        asked: &mut Asked,
        wish: BrowserWish,
        caller: &mut Caller,
    ) -> Result<ToolResult, Fault> {
        match wish {
            BrowserWish::Plain(request) => {
                let browser = self.browser(calling, asked).await?;
                self.ask_long_lived(&browser, asked, Order::from(Json::of(&request)), LIMIT, caller).await
            }
            BrowserWish::Secret { r#ref, secret } => {
                self.type_secret(calling, asked, r#ref, secret, caller).await
            }
        }
    }

    async fn browser(self: &Rc<Self>, calling: &Calling<'_>, asked: &Asked) -> Result<Engagement, Fault> {
        let launch = self.plan_browser(calling.who, calling.profile).await?;
        let own = Asked {
            tool: NAME.to_owned(),
            profile: asked.profile.clone(),
            input: Json(json!({})),
            origin: asked.origin.clone(),
            token_name: asked.token_name.clone(),
        };
        self.long_lived(NAME, calling.conversation, own, launch).await
    }
}
