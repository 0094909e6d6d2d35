//! Values as PostgreSQL's types. It infers each parameter's type, and the three kinds of value adapt to that.

use std::borrow::Cow;
use std::error::Error;

use bytes::BytesMut;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::{Row, Value};

type Problem = Box<dyn Error + Sync + Send>;

/// PostgreSQL's text cannot hold NUL. It and the character after it are written as pairs that sort as they do.
const ESCAPE: char = '\u{1}';

pub fn read_row(row: &tokio_postgres::Row) -> Result<Row, tokio_postgres::Error> {
    let columns: Result<Vec<_>, _> = (0..row.len()).map(|index| row.try_get(index)).collect();
    Ok(Row(columns?.into_iter()))
}

impl ToSql for Value {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Problem> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Integer(number) if *kind == Type::INT4 => i32::try_from(*number)?.to_sql(kind, out),
            Self::Integer(number) if *kind == Type::BOOL => (*number != 0).to_sql(kind, out),
            Self::Integer(number) => number.to_sql_checked(kind, out),
            Self::Text(text) => escape(text).to_sql_checked(kind, out),
            Self::Bytes(bytes) => bytes.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Value {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, Problem> {
        Ok(match *kind {
            Type::INT8 => Self::Integer(i64::from_sql(kind, raw)?),
            Type::INT4 => Self::Integer(i32::from_sql(kind, raw)?.into()),
            Type::BOOL => Self::Integer(bool::from_sql(kind, raw)?.into()),
            Type::TEXT | Type::NAME => Self::Text(unescape(FromSql::from_sql(kind, raw)?)),
            Type::BYTEA => Self::Bytes(raw.to_vec()),
            _ => return Err(format!("the store has no use for the type {kind}").into()),
        })
    }

    fn from_sql_null(_: &Type) -> Result<Self, Problem> {
        Ok(Self::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

fn escape(text: &str) -> Cow<'_, str> {
    match text.contains(['\0', ESCAPE]) {
        true => text.replace(ESCAPE, "\u{1}\u{2}").replace('\0', "\u{1}\u{1}").into(),
        false => text.into(),
    }
}

fn unescape(text: &str) -> String {
    match text.contains(ESCAPE) {
        true => text.replace("\u{1}\u{1}", "\0").replace("\u{1}\u{2}", "\u{1}"),
        false => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back_and_sorts_as_it_was() {
        let alphabet = ["", "\0", "\u{1}", "\u{2}", "a"];
        let pairs = alphabet.iter().flat_map(|one| alphabet.map(|other| format!("{one}{other}")));
        let texts: Vec<_> = pairs.flat_map(|pair| alphabet.map(|last| format!("{pair}{last}"))).collect();
        for text in &texts {
            assert!(!escape(text).contains('\0'));
            assert_eq!(unescape(&escape(text)), *text);
            assert!(texts.iter().all(|other| escape(text).cmp(&escape(other)) == text.cmp(other)));
        }
    }
}
