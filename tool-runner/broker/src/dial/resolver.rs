//! Looks a name up as the host would with `hosts: files dns`. The C library's resolver would need the runner to
//! open files, load code and start threads.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use habitat_api::secret::random;
use habitat_protocol::mutex::lock;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, PacketFlag, Question, RCODE, TYPE};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;

pub const PORT: u16 = 53;
const TIMEOUT: Duration = Duration::from_secs(3);
const ROUNDS: usize = 2;
const CACHE_TIME: Duration = Duration::from_secs(30);

pub struct Resolver {
    servers: Vec<SocketAddr>,
    search: Vec<String>,
    hosts: String,
    answers: Mutex<HashMap<String, (Instant, Vec<IpAddr>)>>,
}

impl Resolver {
    pub fn new(settings: &[u8], hosts: &[u8]) -> Self {
        let (settings, _ignored_errors) = resolv_conf::Config::parse_with_errors(settings);
        Self {
            servers: settings
                .get_nameservers_or_local()
                .iter()
                .take(3)
                .map(|server| (IpAddr::from(server), PORT).into())
                .collect(),
            search: settings.get_last_search_or_domain().cloned().collect(),
            hosts: String::from_utf8_lossy(hosts).into_owned(),
            answers: Mutex::default(),
        }
    }

    /// Only a name without a dot is tried under the search domains.
    pub async fn resolve(&self, name: &str) -> Vec<IpAddr> {
        let cached = lock(&self.answers).get(name).filter(|(at, _)| at.elapsed() < CACHE_TIME).cloned();
        if let Some((_, addresses)) = cached {
            return addresses;
        }
        let mut addresses = self.listed(name);
        let domains = self.search.iter().filter(|_| !name.contains('.'));
        let mut names =
            Vec::from_iter(domains.map(|domain| format!("{name}.{domain}")).chain([name.to_owned()]))
                .into_iter();
        while addresses.is_empty()
            && let Some(full) = names.next()
        {
            let (v4, v6) = tokio::join!(self.ask(&full, TYPE::A), self.ask(&full, TYPE::AAAA));
            addresses = [v4, v6].concat();
        }

        if !addresses.is_empty() {
            lock(&self.answers).insert(name.to_owned(), (Instant::now(), addresses.clone()));
        }
        addresses
    }

    fn listed(&self, name: &str) -> Vec<IpAddr> {
        let addresses = self.hosts.lines().filter_map(|line| {
            let mut words = line.split('#').next()?.split_whitespace();
            words.next()?.parse().ok().filter(|_| words.any(|word| word.eq_ignore_ascii_case(name)))
        });
        addresses.collect()
    }

    async fn ask(&self, name: &str, kind: TYPE) -> Vec<IpAddr> {
        for server in self.servers.repeat(ROUNDS) {
            if let Ok(Ok(addresses)) = timeout(TIMEOUT, exchange(server, name, kind)).await {
                return addresses;
            }
        }
        Vec::new()
    }
}

async fn exchange(server: SocketAddr, name: &str, kind: TYPE) -> io::Result<Vec<IpAddr>> {
    let mut query = Packet::new_query(u16::from_ne_bytes(random()));
    query.set_flags(PacketFlag::RECURSION_DESIRED);
    query.questions.push(Question::new(Name::new_unchecked(name), kind.into(), CLASS::IN.into(), false));
    let query = query.build_bytes_vec().map_err(io::Error::other)?;

    // `connect` picks a random local port, so the runner needs no `bind`.
    let family = if server.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = socket_with(family, SocketType::DGRAM, SocketFlags::NONBLOCK | SocketFlags::CLOEXEC, None)?;
    let socket = UdpSocket::from_std(socket.into())?;
    socket.connect(server).await?;
    socket.send(&query).await?;
    let mut reply = Vec::with_capacity(1500);
    while reply.get(..2) != query.get(..2) {
        reply.clear();
        socket.recv_buf(&mut reply).await?;
    }
    if simple_dns::header_buffer::has_flags(&reply, PacketFlag::TRUNCATION).unwrap_or(false) {
        let mut stream = TcpStream::connect(server).await?;
        stream.write_all(&[&(query.len() as u16).to_be_bytes(), query.as_slice()].concat()).await?;
        reply = vec![0; stream.read_u16().await?.into()];
        stream.read_exact(&mut reply).await?;
    }
    let reply = Packet::parse(&reply).map_err(io::Error::other)?;
    if !matches!(reply.rcode(), RCODE::NoError | RCODE::NameError) {
        return Err(io::Error::other("the name server failed"));
    }
    let addresses = reply.answers.iter().filter_map(|answer| match &answer.rdata {
        RData::A(data) => Some(IpAddr::V4(data.address.into())),
        RData::AAAA(data) => Some(IpAddr::V6(data.address.into())),
        _ => None,
    });
    Ok(addresses.collect())
}
