//! One route, and the four ways to make one.

use std::pin::Pin;

use axum::response::Response;
use habitat_api::{Fault, Method};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::exchange::{Exchange, Needs};
use super::respond;

type Answer = Pin<Box<dyn Future<Output = Result<Response, Fault>> + Send>>;
pub type Describe = fn(&mut SchemaGenerator) -> Schema;

pub struct Route {
    pub name: &'static str,
    pub verbs: &'static [&'static str],
    pub needs: Needs,
    pub summary: &'static str,
    /// The schema of the input: the JSON body of a POST, or else the path and query parameters.
    pub input: Option<Describe>,
    pub output: Describe,
    pub answer: Box<dyn Fn(Exchange) -> Answer + Send + Sync>,
}

impl Route {
    pub fn path(&self) -> String {
        format!("/rpc/v1/{}", self.name)
    }
}

/// A route that the gateway answers itself.
pub fn local<Output, Answering>(
    verbs: &'static [&'static str],
    name: &'static str,
    needs: Needs,
    answer: fn(Exchange) -> Answering,
    summary: &'static str,
) -> Route
where
    Output: Serialize + JsonSchema,
    Answering: Future<Output = Result<Output, Fault>> + Send + 'static,
{
    let answer = Box::new(move |mut exchange: Exchange| -> Answer {
        Box::pin(async move {
            exchange.authorize().await?;
            respond::success(&answer(exchange).await?)
        })
    });
    Route {
        name,
        verbs,
        needs,
        summary,
        input: None,
        output: SchemaGenerator::subschema_for::<Output>,
        answer,
    }
}

/// A route whose input is passed to the warden unchanged.
pub fn relayed<M>(verbs: &'static [&'static str], name: &'static str, summary: &'static str) -> Route
where
    M: Method<Reply: Serialize + JsonSchema> + DeserializeOwned + JsonSchema + Send + 'static,
{
    converted::<M, M>(verbs, name, Ok, summary)
}

/// A route whose input becomes one request to the warden.
pub fn converted<Input, M>(
    verbs: &'static [&'static str],
    name: &'static str,
    convert: fn(Input) -> Result<M, Fault>,
    summary: &'static str,
) -> Route
where
    Input: DeserializeOwned + JsonSchema + Send + 'static,
    M: Method<Reply: Serialize + JsonSchema> + Send + 'static,
{
    Route {
        name,
        verbs,
        needs: Needs::Scope(const { M::SCOPE.expect("a request with no scope is not for HTTP") }),
        summary,
        input: Some(Input::json_schema),
        output: SchemaGenerator::subschema_for::<M::Reply>,
        answer: Box::new(move |mut exchange| {
            Box::pin(async move {
                let method = exchange.read(convert).await?;
                respond::success(&exchange.ask(method, &[]).await?)
            })
        }),
    }
}

/// A route with its own handler, for a secret channel, a header or a special response. The handler must check
/// the token before it reports any other error.
pub fn handled<Input, Output, Answering>(
    verbs: &'static [&'static str],
    name: &'static str,
    needs: impl Into<Needs>,
    handle: fn(Exchange, Input) -> Answering,
    summary: &'static str,
) -> Route
where
    Input: DeserializeOwned + JsonSchema + Send + 'static,
    Output: Serialize + JsonSchema,
    Answering: Future<Output = Result<Output, Fault>> + Send + 'static,
{
    Route {
        name,
        verbs,
        needs: needs.into(),
        summary,
        input: Some(Input::json_schema),
        output: SchemaGenerator::subschema_for::<Output>,
        answer: Box::new(move |mut exchange| {
            Box::pin(async move {
                let input = exchange.read(Ok).await?;
                respond::success(&handle(exchange, input).await?)
            })
        }),
    }
}
