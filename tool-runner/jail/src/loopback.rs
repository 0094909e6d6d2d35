//! Changes to the jail's own network namespace.

use std::io;
use std::net::IpAddr;

use rustix::net::{AddressFamily, SendFlags, SocketFlags, SocketType, send, socket_with};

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
