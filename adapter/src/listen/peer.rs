//! Whether the other end of a socket is our own user.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, TcpStream};

use nix::unistd::geteuid;
use tokio::net::UnixStream;

const ESTABLISHED: &str = "01";

pub fn check_unix(stream: &UnixStream) -> io::Result<()> {
    check(Some(stream.peer_cred()?.uid()))
}

/// TCP carries no credentials, but on loopback the other end is in this machine's table of sockets.
pub fn check_tcp(stream: &TcpStream) -> io::Result<()> {
    let (theirs, ours) = (stream.peer_addr()?, stream.local_addr()?);
    let mut tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(std::fs::read_to_string);
    check(tables.find_map(|table| owner(&table, theirs, ours)))
}

fn check(user: Option<u32>) -> io::Result<()> {
    match user {
        Some(user) if user == geteuid().as_raw() => Ok(()),
        Some(user) => Err(io::Error::new(ErrorKind::PermissionDenied, format!("it belongs to another user, {user}"))),
        None => Err(io::Error::new(ErrorKind::PermissionDenied, "its owner cannot be told")),
    }
}

/// A socket that its owner has closed is listed as root's, so only an open one counts.
fn owner(table: &str, local: SocketAddr, remote: SocketAddr) -> Option<u32> {
    let is = |field, wanted: SocketAddr| address(field) == Some((wanted.ip().to_canonical(), wanted.port()));
    table.lines().find_map(|row| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [_, from, to, ESTABLISHED, _, _, _, user, _, inode, ..]
            if inode != "0" && is(from, local) && is(to, remote) =>
        {
            user.parse().ok()
        }
        _ => None,
    })
}

/// The kernel prints an address as 32-bit words in its own byte order.
fn address(field: &str) -> Option<(IpAddr, u16)> {
    let (host, port) = field.split_once(':')?;
    let word = |start| Some(u32::from_str_radix(host.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..host.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let host = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(bytes) => IpAddr::from(bytes),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
    };
    Some((host, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owner_in(rows: &[(&str, &str, &str, u32, u32)]) -> Option<u32> {
        let row = |(from, to, state, user, inode): &(_, _, _, _, _)| {
            format!("0: {from} {to} {state} 00000000:00000000 00:00000000 00000000 {user} 0 {inode} 1\n")
        };
        let table: String = rows.iter().map(row).collect();
        owner(&table, "127.0.0.1:50000".parse().unwrap(), "127.0.0.1:4711".parse().unwrap())
    }

    const CLIENT: &str = "0100007F:C350";
    const SERVER: &str = "0100007F:1267";

    #[test]
    fn the_clients_row_names_the_user_and_not_the_servers() {
        assert_eq!(owner_in(&[(SERVER, CLIENT, "01", 1000, 7), (CLIENT, SERVER, "01", 1001, 8)]), Some(1001));
        let mapped = |address| format!("0000000000000000FFFF0000{address}");
        assert_eq!(owner_in(&[(&mapped(CLIENT), &mapped(SERVER), "01", 1002, 9)]), Some(1002));
    }

    #[test]
    fn a_closed_socket_is_not_taken_for_roots() {
        assert_eq!(owner_in(&[(CLIENT, SERVER, "05", 0, 0)]), None);
    }

    #[test]
    fn only_our_own_user_passes() {
        let own = geteuid().as_raw();
        assert!(check(Some(own)).is_ok() && check(Some(own + 1)).is_err() && check(None).is_err());
    }
}
