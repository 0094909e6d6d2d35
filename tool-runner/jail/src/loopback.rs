//! Changes to, and questions about, the jail's own network namespace.

use std::io;
use std::net::IpAddr;

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, recv, send, socket_with};

/// The loopback interface has this index in every network namespace.
const LOOPBACK_INDEX: u32 = 1;

/// Lets the sealed pid 1 listen on ports such as 443.
pub fn open_low_ports() -> io::Result<()> {
    std::fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")
}

/// Adds an address to the loopback. The kernel's reply is not read: if it refuses, binding to the address fails.
pub fn add_address(address: IpAddr) -> io::Result<()> {
    let (family, octets) = match address {
        IpAddr::V4(address) => (libc::AF_INET, address.octets().to_vec()),
        IpAddr::V6(address) => (libc::AF_INET6, address.octets().to_vec()),
    };
    let (length, flags) =
        (octets.len() as u16, libc::NLM_F_REQUEST | libc::NLM_F_CREATE | libc::NLM_F_REPLACE);
    let request = [
        // struct nlmsghdr
        &u32::from(28 + length).to_ne_bytes()[..],
        &libc::RTM_NEWADDR.to_ne_bytes(),
        &(flags as u16).to_ne_bytes(),
        &[0; 8],
        // struct ifaddrmsg
        &[family as u8, (length * 8) as u8, libc::IFA_F_NODAD as u8, libc::RT_SCOPE_HOST],
        &LOOPBACK_INDEX.to_ne_bytes(),
        // struct rtattr
        &(4 + length).to_ne_bytes(),
        &libc::IFA_LOCAL.to_ne_bytes(),
        &octets,
    ];
    let socket = socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    Ok(send(socket, &request.concat(), SendFlags::empty()).map(drop)?)
}

/// Whether a TCP socket of this namespace listens on the port. Connecting would tell too, but its server would notice.
pub fn has_listener(port: u16) -> io::Result<bool> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const TCP_LISTEN: u32 = 10;
    let protocol = Some(rustix::net::netlink::SOCK_DIAG);
    for family in [libc::AF_INET, libc::AF_INET6] {
        let request = [
            // struct nlmsghdr
            &72u32.to_ne_bytes()[..],
            &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
            &((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes(),
            &[0; 8],
            // struct inet_diag_req_v2, whose socket id starts with the port
            &[family as u8, libc::IPPROTO_TCP as u8, 0, 0],
            &(1u32 << TCP_LISTEN).to_ne_bytes(),
            &port.to_be_bytes(),
            &[0; 46],
        ];
        let socket = socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, protocol)?;
        send(&socket, &request.concat(), SendFlags::empty())?;
        let mut reply = [0; 20];
        recv(&socket, &mut reply, RecvFlags::DONTWAIT)?;
        match u16::from_ne_bytes([reply[4], reply[5]]) {
            SOCK_DIAG_BY_FAMILY => return Ok(true),
            // The end of a list comes with an error number too.
            _ if reply[16..] != [0; 4] => return Err(io::ErrorKind::Unsupported.into()),
            _ => {}
        }
    }
    Ok(false)
}
