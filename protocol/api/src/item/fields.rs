//! An item's secret values. They are one flat list: `password`, `notes`, `totp`, `card.X`, `identity.X`, and
//! custom fields under their own names.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::check_label;
use crate::limits::{FIELDS_PER_ITEM, ITEM_BYTES, SECRET_BYTES};
use crate::secret::Secret;

/// This field stores a TOTP seed. Reading it gives the current code.
pub const TOTP: &str = "totp";
const SINGLE: [&str; 3] = ["password", "notes", TOTP];
const GROUPS: [&str; 2] = ["card", "identity"];
const CUSTOM: &str = "custom_fields";

/// One value on its way to a command.
#[derive(Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub value: Secret,
}

/// Values by field name. In a change, an empty value removes its field.
pub type Fields = BTreeMap<String, Secret>;

/// No error quotes the value.
pub fn check_field(name: &str, value: &Secret) -> Result<(), String> {
    check_label("a field's name", name)?;
    let value = value.expose();
    Err(if name == "username" {
        "a user name is not secret, so no field is named `username`; give it as the item's user name"
            .to_owned()
    } else if value.len() > SECRET_BYTES {
        format!("the value of {name:?} is over the limit of {SECRET_BYTES} bytes")
    } else if value.is_empty() {
        format!("the value of {name:?} is empty")
    } else if str::from_utf8(value).is_err() || value.contains(&0) {
        format!("the value of {name:?} is not text; encode it first, such as with `base64`")
    } else {
        return Ok(());
    })
}

/// Checks changed fields. Empty values are allowed, because they remove their fields.
pub fn check_changed_fields(changes: &Fields) -> Result<(), String> {
    let mut given = changes.iter().filter(|(_, value)| !value.expose().is_empty());
    given.try_for_each(|(name, value)| check_field(name, value))
}

pub fn check_fields(fields: &Fields) -> Result<(), String> {
    if fields.len() > FIELDS_PER_ITEM {
        return Err(format!("an item may have {FIELDS_PER_ITEM} fields"));
    }
    fields.iter().try_for_each(|(name, value)| check_field(name, value))?;
    if fields.values().map(|value| value.expose().len()).sum::<usize>() > ITEM_BYTES {
        return Err(format!("an item's values are over the limit of {ITEM_BYTES} bytes together"));
    }
    Ok(())
}

/// Fields as routes and tools spell them in JSON.
#[derive(Clone, Default)]
pub struct Secrets(pub Fields);

impl Secrets {
    /// Takes the values out, and leaves `***` for each.
    pub fn take(&mut self) -> Fields {
        let hidden = self.0.keys().map(|name| (name.clone(), Secret::new("***"))).collect();
        std::mem::replace(&mut self.0, hidden)
    }

    fn to_json(&self) -> Value {
        let (mut object, mut custom) = (json!({}), Vec::new());
        for (name, value) in &self.0 {
            let value = String::from_utf8_lossy(value.expose());
            match name.split_once('.') {
                _ if SINGLE.contains(&name.as_str()) => object[name] = value.into(),
                Some((group, part)) if GROUPS.contains(&group) => object[group][part] = value.into(),
                _ => custom.push(json!({ "name": name, "value": value })),
            }
        }
        if !custom.is_empty() {
            object[CUSTOM] = custom.into();
        }
        object
    }

    /// Written by hand, because the errors of a derived deserializer quote their input.
    fn from_json(value: Value) -> Result<Self, String> {
        let mut fields = Fields::new();
        let mut add = |name: String, value| {
            let value = match value {
                Value::String(text) => Secret::new(text),
                Value::Null => Secret::default(),
                _ => return Err(format!("the value of {name:.100?} must be a string")),
            };
            let twice = format!("the field {name:.100?} is given twice");
            fields.insert(name, value).map_or(Ok(()), |_| Err(twice))
        };
        for (key, value) in members(value, "secrets")? {
            match value {
                value if SINGLE.contains(&key.as_str()) => add(key, value)?,
                value if GROUPS.contains(&key.as_str()) => members(value, &key)?
                    .into_iter()
                    .try_for_each(|(part, value)| add(format!("{key}.{part}"), value))?,
                Value::Null if key == CUSTOM => {}
                Value::Array(custom) if key == CUSTOM => {
                    for field in custom {
                        let mut field = members(field, "a custom field")?;
                        match (field.remove("name"), field.remove("value")) {
                            (Some(Value::String(name)), Some(value)) => add(name, value)?,
                            _ => return Err("a custom field needs a `name` and a `value`".to_owned()),
                        }
                    }
                }
                _ => {
                    return Err(format!(
                        "{key:.40?} is not expected; give password, notes, totp, card, identity, or {CUSTOM} as a \
                         list of {{name, value}}"
                    ));
                }
            }
        }
        Ok(Self(fields))
    }
}

fn members(value: Value, what: &str) -> Result<Map<String, Value>, String> {
    match value {
        Value::Object(members) => Ok(members),
        Value::Null => Ok(Map::new()),
        _ => Err(format!("{what} must be an object")),
    }
}

impl Serialize for Secrets {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { self.to_json().serialize(to) } else { self.0.serialize(to) }
    }
}

impl<'de> Deserialize<'de> for Secrets {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if from.is_human_readable() {
            return Self::from_json(Value::deserialize(from)?).map_err(D::Error::custom);
        }
        Fields::deserialize(from).map(Self)
    }
}

impl JsonSchema for Secrets {
    fn schema_name() -> Cow<'static, str> {
        "Secrets".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let text = json!({ "type": ["string", "null"] });
        let group = json!({ "type": ["object", "null"], "additionalProperties": text });
        let custom = json!({
            "type": "object",
            "properties": { "name": { "type": "string" }, "value": text },
            "required": ["name", "value"],
        });
        json_schema!({
            "description": "An item's values. `totp` is a Base32 seed or an otpauth:// address. In a change, \
                            fields that are not named stay, and an empty value removes its field.",
            "type": "object",
            "properties": {
                "password": text, "notes": text, "totp": text, "card": group, "identity": group,
                "custom_fields": { "type": ["array", "null"], "items": custom },
            },
            "additionalProperties": false,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nested_form_is_the_flat_one() {
        let nested = json!({
            "card": { "number": "4111" },
            "password": "a",
            "custom_fields": [{ "name": "api.key", "value": "b" }],
        });
        let secrets = Secrets::from_json(nested.clone()).unwrap();
        assert_eq!(Vec::from_iter(secrets.0.keys()), ["api.key", "card.number", "password"]);
        assert_eq!(secrets.to_json(), nested);
    }

    #[test]
    fn no_error_quotes_a_value() {
        let twice =
            json!({ "password": "hunter2", "custom_fields": [{ "name": "password", "value": "hunter2" }] });
        let wrong = [
            json!("hunter2"),
            json!({ "password": ["hunter2"] }),
            json!({ "pin": "hunter2" }),
            json!({ "card": "hunter2" }),
            json!({ "custom_fields": "hunter2" }),
            json!({ "custom_fields": [{ "value": "hunter2" }] }),
        ];
        for value in wrong.into_iter().chain([twice]) {
            assert!(!Secrets::from_json(value).err().unwrap().contains("hunter2"));
        }
    }

    #[test]
    fn only_text_within_the_limits_is_a_value() {
        assert!(check_field("a", &Secret::new(vec![b'x'; SECRET_BYTES])).is_ok());
        for value in [vec![b'x'; SECRET_BYTES + 1], vec![], vec![0xff], b"a\0b".to_vec()] {
            assert!(check_field("a", &Secret::new(value)).is_err());
        }
        let many =
            |count, bytes| (0..count).map(|n| (format!("f{n}"), Secret::new(vec![b'x'; bytes]))).collect();
        for (count, bytes) in [(FIELDS_PER_ITEM, 1), (ITEM_BYTES / SECRET_BYTES, SECRET_BYTES)] {
            assert!(check_fields(&many(count, bytes)).is_ok());
            assert!(check_fields(&many(count + 1, bytes)).is_err());
        }
    }
}
