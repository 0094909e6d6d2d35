//! A statement's parameters, and the rows that it returns.

use std::fmt;
use std::path::{Path, PathBuf};

use habitat_api::{Fault, Time};

use crate::faults::damaged;

#[derive(Clone)]
pub enum Value {
    Null,
    Integer(i64),
    Text(String),
    Bytes(Vec<u8>),
}

/// The PostgreSQL client can log parameters.
impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Value(<hidden>)")
    }
}

/// Makes a statement's parameters.
macro_rules! values {
    ($($value:expr),* $(,)?) => { vec![$($crate::row::Value::from($value)),*] };
}
pub(crate) use values;

/// Its columns are taken in order.
pub struct Row(pub std::vec::IntoIter<Value>);

impl Row {
    pub fn take<T: Column>(&mut self) -> Result<T, Fault> {
        self.0.next().and_then(T::read).ok_or_else(damaged)
    }
}

/// A column, a tuple of columns, or a struct that is declared with [`row`].
pub trait FromRow: Sized {
    fn from_row(row: &mut Row) -> Result<Self, Fault>;
}

impl<T: Column> FromRow for T {
    fn from_row(row: &mut Row) -> Result<Self, Fault> {
        row.take()
    }
}

impl<A: Column, B: Column> FromRow for (A, B) {
    fn from_row(row: &mut Row) -> Result<Self, Fault> {
        Ok((row.take()?, row.take()?))
    }
}

/// Declares a struct whose fields are a statement's columns, in order.
macro_rules! row {
    ($(#[$doc:meta])* pub struct $name:ident { $($(#[$field_doc:meta])* pub $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        impl $crate::row::FromRow for $name {
            fn from_row(row: &mut $crate::row::Row) -> Result<Self, habitat_api::Fault> {
                Ok(Self { $($field: row.take()?,)* })
            }
        }
    };
}
pub(crate) use row;

pub trait Column: Sized {
    fn read(value: Value) -> Option<Self>;
}

impl<T: Column> Column for Option<T> {
    fn read(value: Value) -> Option<Self> {
        if matches!(value, Value::Null) { Some(None) } else { T::read(value).map(Some) }
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

macro_rules! columns {
    ($($type:ty: $variant:ident, $read:expr;)*) => {$(
        impl Column for $type {
            fn read(value: Value) -> Option<Self> {
                if let Value::$variant(value) = value { Some($read(value)) } else { None }
            }
        }
    )*};
}

columns! {
    i64: Integer, i64::from;
    bool: Integer, |value| value != 0;
    Time: Integer, Time;
    String: Text, String::from;
    PathBuf: Text, PathBuf::from;
}

/// A binary column that was given another type reads as empty. No seal or signature accepts that, so it damages only
/// its own row.
impl Column for Vec<u8> {
    fn read(value: Value) -> Option<Self> {
        Some(if let Value::Bytes(bytes) = value { bytes } else { Self::new() })
    }
}

macro_rules! parameters {
    ($($type:ty: $variant:ident, $write:expr;)*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant($write(value))
            }
        }
    )*};
}

parameters! {
    i64: Integer, i64::from;
    bool: Integer, i64::from;
    Time: Integer, |time: Time| time.0;
    String: Text, String::from;
    &str: Text, String::from;
    &Path: Text, |path: &Path| path.to_string_lossy().into_owned();
    Vec<u8>: Bytes, Vec::from;
}
