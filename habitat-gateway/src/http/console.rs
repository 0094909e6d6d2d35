//! The console's sign-in.

use habitat_api::secret::Secret;
use habitat_api::{CreatedToken, Fault, SignIn};
use schemars::JsonSchema;
use serde::Deserialize;

use super::exchange::Exchange;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OneTimeCode {
    /// From the link that `anima console` gives.
    code: String,
}

pub async fn sign_in(
    mut exchange: Exchange,
    OneTimeCode { code }: OneTimeCode,
) -> Result<CreatedToken, Fault> {
    exchange.ask_as(Secret::new(code), SignIn {}, &[]).await
}
