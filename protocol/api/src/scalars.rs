//! Values whose JSON form differs from their bincode form.

use std::borrow::Cow;
use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// Milliseconds since 1970; RFC 3339 in JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub i64);

impl Time {
    /// The last moment that RFC 3339 can spell.
    const LAST: i64 = 253_402_300_799_999;

    pub fn now() -> Self {
        Self(0).after(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
    }

    pub fn after(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.as_millis().try_into().unwrap_or(i64::MAX)).min(Self::LAST))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let since_1970 = Duration::from_millis(self.0.clamp(0, Self::LAST).unsigned_abs());
        humantime::format_rfc3339_seconds(UNIX_EPOCH + since_1970).fmt(f)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { to.collect_str(self) } else { self.0.serialize(to) }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if !from.is_human_readable() {
            return i64::deserialize(from).map(Self);
        }
        let time = humantime::parse_rfc3339(&String::deserialize(from)?).map_err(D::Error::custom)?;
        Ok(Self(0).after(time.duration_since(UNIX_EPOCH).unwrap_or_default()))
    }
}

/// Any JSON value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Json(pub Value);

impl Json {
    pub fn of(value: &impl Serialize) -> Self {
        Self(serde_json::to_value(value).unwrap_or_default())
    }

    /// Whether it is nested past the limit.
    pub fn is_too_deep(&self) -> bool {
        fn depth(value: &Value) -> usize {
            match value {
                Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
                Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
                _ => 0,
            }
        }
        depth(&self.0) > crate::limits::JSON_DEPTH
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { self.0.serialize(to) } else { self.0.to_string().serialize(to) }
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if from.is_human_readable() {
            return Value::deserialize(from).map(Self);
        }
        crate::json::parse(String::deserialize(from)?.as_bytes()).map(Self).map_err(D::Error::custom)
    }
}

/// Base64 in JSON.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bytes(pub Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() {
            BASE64.encode(&self.0).serialize(to)
        } else {
            to.serialize_bytes(&self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if !from.is_human_readable() {
            return serde_bytes::deserialize(from).map(Self);
        }
        BASE64
            .decode(String::deserialize(from)?)
            .map(Self)
            .map_err(|_| D::Error::custom("expected Base64, with padding"))
    }
}

/// An id or a name. JSON may give it as an integer or as a string.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Reference(pub String);

impl Reference {
    pub fn as_id(&self) -> Option<i64> {
        self.0.bytes().all(|byte| byte.is_ascii_digit()).then(|| self.0.parse().ok()).flatten()
    }
}

impl<'de> Deserialize<'de> for Reference {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if !from.is_human_readable() {
            return String::deserialize(from).map(Self);
        }
        match Value::deserialize(from)? {
            Value::String(name) => Ok(Self(name)),
            Value::Number(id) if id.is_u64() => Ok(Self(id.to_string())),
            _ => Err(D::Error::custom("expected an integer or a string")),
        }
    }
}

macro_rules! inline_schema {
    ($type:ty, $schema:tt) => {
        impl JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

inline_schema!(Time, { "type": "string", "format": "date-time" });
inline_schema!(Json, {});
inline_schema!(Bytes, { "type": "string", "contentEncoding": "base64" });
inline_schema!(Reference, { "anyOf": [{ "type": "integer", "minimum": 0 }, { "type": "string" }] });
