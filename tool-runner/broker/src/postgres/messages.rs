//! The few messages that the broker reads from a client or writes to it. `postgres-protocol` has only a client's side.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt};

/// PostgreSQL's own limit for a startup packet.
const STARTUP_BYTES: u32 = 10_000;
const MESSAGE_BYTES: u32 = 64 << 10;
const CANCEL: u32 = 80_877_102;
const TLS: u32 = 80_877_103;
const GSS: u32 = 80_877_104;
/// `AuthenticationCleartextPassword`, which every client understands. The password is only a placeholder.
pub const ASK_FOR_PASSWORD: [u8; 9] = *b"R\0\0\0\x08\0\0\0\x03";

pub enum Startup {
    Tls,
    Gss,
    /// The whole request.
    Cancel(Vec<u8>),
    Session(StartupMessage),
}

pub struct StartupMessage {
    pub version: u32,
    pub user: String,
    pub database: String,
    pub is_replication: bool,
    /// All parameters but the user and the database.
    pub others: Vec<(String, String)>,
}

pub async fn read_startup(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Startup> {
    let packet = read_with_length(from, Vec::new(), STARTUP_BYTES).await?;
    Startup::parse(&packet).ok_or_else(|| io::ErrorKind::InvalidData.into())
}

/// Reads one message with its tag and length, and not a byte beyond it.
pub async fn read_message(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let tag = from.read_u8().await?;
    read_with_length(from, vec![tag], MESSAGE_BYTES).await
}

pub async fn read_password(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    match read_message(from).await?.as_slice() {
        [b'p', _, _, _, _, password @ .., 0] => Ok(password.to_vec()),
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

async fn read_with_length(
    from: &mut (impl AsyncRead + Unpin),
    mut read: Vec<u8>,
    limit: u32,
) -> io::Result<Vec<u8>> {
    let length = Some(from.read_u32().await?).filter(|length| (4..=limit).contains(length));
    let length = length.ok_or(io::ErrorKind::InvalidData)?;
    read.extend(length.to_be_bytes());
    let start = read.len();
    read.resize(start + length as usize - 4, 0);
    from.read_exact(&mut read[start..]).await?;
    Ok(read)
}

impl Startup {
    /// `packet` starts with its length.
    pub fn parse(packet: &[u8]) -> Option<Self> {
        let (code, rest) = packet.get(4..)?.split_first_chunk()?;
        let version = match u32::from_be_bytes(*code) {
            TLS => return Some(Self::Tls),
            GSS => return Some(Self::Gss),
            CANCEL => return Some(Self::Cancel(packet.to_vec())),
            version => Some(version).filter(|version| version >> 16 == 3)?,
        };
        let (mut user, mut database, mut others) = (String::new(), String::new(), Vec::new());
        let mut words = str::from_utf8(rest).ok()?.split('\0');
        while let Some(name) = words.next().filter(|name| !name.is_empty()) {
            match (name.to_ascii_lowercase().as_str(), words.next()?.to_owned()) {
                ("user", value) => user = value,
                ("database", value) => database = value,
                (_, value) => others.push((name.to_owned(), value)),
            }
        }
        let asks_for_it = |(name, value): &(String, String)| {
            name.eq_ignore_ascii_case("replication") && !["false", "off", "no", "0"].contains(&&**value)
        };
        let database = if database.is_empty() { user.clone() } else { database };
        let is_replication = others.iter().any(asks_for_it);
        Some(Self::Session(StartupMessage { version, user, database, is_replication, others }))
    }
}

pub fn fatal_error(code: &str, text: &str) -> Vec<u8> {
    let fields = format!("SFATAL\0VFATAL\0C{code}\0M{}\0\0", text.replace('\0', " "));
    [b"E", &(fields.len() as u32 + 4).to_be_bytes()[..], fields.as_bytes()].concat()
}
