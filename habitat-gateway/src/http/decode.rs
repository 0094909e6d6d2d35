//! Bodies and queries as typed values. Each error says where the input is wrong.

use habitat_api::limits::JSON_DEPTH;
use habitat_api::tools::from_json;
use habitat_api::{Code, Fault, Json};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// A request's input, before it is decoded to its route's type.
pub enum Input {
    Body(Value),
    Query(String),
}

impl Input {
    pub fn decode<T: DeserializeOwned>(self) -> Result<T, Fault> {
        match self {
            Self::Body(value) => from_json(value)
                .map_err(|problem| Code::InvalidRequest.because(format!("in the body: {problem}"))),
            Self::Query(text) => query(&text),
        }
    }
}

/// Parses a JSON body and adds the path parameters to it. An empty body counts as `{}`. The content type is
/// ignored, so that `curl -d` works.
pub fn body<'a>(bytes: &[u8], in_path: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Value, Fault> {
    let mut value = if bytes.trim_ascii().is_empty() { Map::new().into() } else { json(bytes)? };
    if !value.is_object() {
        return Err(Code::InvalidRequest.because("the body must be a JSON object"));
    }
    for (key, text) in in_path {
        if value.get(key).is_some_and(|given| given != text && given.to_string().as_str() != text) {
            return Err(
                Code::InvalidRequest.because(format!("the body's `{key}` is not the one in the path"))
            );
        }
        value[key] = text.into();
    }
    Ok(value)
}

pub fn json(bytes: &[u8]) -> Result<Value, Fault> {
    let too_deep = || Code::InvalidJson.because(format!("the JSON is over the depth limit of {JSON_DEPTH}"));
    match habitat_api::json::parse(bytes).map(Json) {
        Ok(json) if json.is_too_deep() => Err(too_deep()),
        Ok(Json(value)) => Ok(value),
        // The parser has a higher limit of its own, which also bounds the recursion in `is_too_deep`.
        Err(error) if error.to_string().starts_with("recursion limit") => Err(too_deep()),
        Err(error) => Err(Code::InvalidJson.because(format!("the body is not JSON: {error}"))),
    }
}

pub fn query<T: DeserializeOwned>(query: &str) -> Result<T, Fault> {
    let pairs = serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes()));
    serde_path_to_error::deserialize(pairs)
        .map_err(|error| Code::InvalidRequest.because(format!("in the URL: {:.500}", error.to_string())))
}

#[cfg(test)]
mod tests {
    use habitat_api::{ListAudit, RevokeToken};

    use super::*;

    #[test]
    fn json_may_nest_to_the_limit_and_no_deeper() {
        let nested = |levels| json(format!("{}{}", "[".repeat(levels), "]".repeat(levels)).as_bytes());
        assert!(nested(JSON_DEPTH).is_ok());
        for levels in [JSON_DEPTH + 1, 1_000_000] {
            assert!(nested(levels).unwrap_err().message.contains("depth limit of 64"));
        }
    }

    #[test]
    fn a_wrong_body_is_located() {
        let revoke = |bytes: &[u8]| Input::Body(body(bytes, [])?).decode::<RevokeToken>();
        let problem = |text: &str| revoke(text.as_bytes()).err().unwrap().message;
        assert!(problem("{\n \"id\": ,}").contains("line 2 column 8"));
        assert!(problem(r#"{"id": "one"}"#).contains("id:"));
        assert!(problem(r#"{"id": 1, "force": true}"#).contains("`force`"));
        assert!(problem("").contains("missing field `id`"));
        assert!(problem("[1]").contains("object"));
        assert_eq!(revoke(br#"{"id": 1}"#).unwrap().id, 1);
    }

    #[test]
    fn a_wrong_query_is_located() {
        let problem = |text| query::<ListAudit>(text).err().unwrap().message;
        assert!(problem("limit=many").contains("limit:"));
        assert!(problem("size=1").contains("`size`"));
        assert!(problem("limit=1&limit=2").contains("duplicate"));
        assert_eq!(query::<ListAudit>("limit=2&newest_first=true").unwrap().limit, Some(2));
    }
}
