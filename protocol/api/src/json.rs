//! Parses untrusted JSON.
//!
//! The ACP library turns on serde_json's `raw_value` for the whole program. A `Value` then parses the text
//! under one reserved key as more JSON, with a fresh depth limit. An input could use that to overflow the
//! stack.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

const RESERVED: &str = "$serde_json::private::RawValue";

/// Parses JSON, and refuses the reserved key at any depth.
pub fn parse(bytes: &[u8]) -> serde_json::Result<Value> {
    check(bytes).and_then(|()| serde_json::from_slice(bytes))
}

/// Checks JSON that a library will parse. The reserved key gives an error of the category `Data`.
pub fn check(bytes: &[u8]) -> serde_json::Result<()> {
    serde_json::from_slice::<NoReservedKey>(bytes).map(drop)
}

struct NoReservedKey;

impl<'de> Deserialize<'de> for NoReservedKey {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($method:ident($($kind:ty)?)),*) => {$(
        fn $method<E>(self $(, _: $kind)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for NoReservedKey {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    accept!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self, A::Error> {
        while let Some((key, Self)) = members.next_entry::<String, Self>()? {
            if key == RESERVED {
                return Err(Error::custom(format_args!("the key {RESERVED} is reserved")));
            }
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_reserved_key_is_refused() {
        let sound = format!(r#"{{"a": [null, true, -1, 1, 0.5, "{RESERVED}", {{}}]}}"#);
        assert_eq!(parse(sound.as_bytes()).unwrap()["a"][5], RESERVED);
        for key in [RESERVED.to_owned(), RESERVED.replace('$', r"\u0024")] {
            let error = parse(format!(r#"[{{"a": null, "{key}": "1"}}]"#).as_bytes()).unwrap_err();
            assert!(error.to_string().contains("is reserved"));
        }
    }
}
