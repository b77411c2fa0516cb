//! `dap --listen`: a socket on which each connection of this user gets a server process of its own.

mod peer;

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::net::{TcpListener, UnixListener};

use peer::check_tcp;
pub use peer::check_unix;

use crate::os;
use crate::print::say;
use crate::transport::{Address, block_on};

/// Some errors, such as having no descriptor left, leave the connection queued and would come back at once.
/// Another user's connection is gone once it is refused, and must not delay this user's.
const REST_AFTER_ERROR: Duration = Duration::from_millis(200);

enum Listener {
    Tcp(TcpListener),
    Unix(UnixListener, PathBuf),
}

impl Listener {
    async fn bind(address: &Address) -> io::Result<(Self, Address)> {
        match address {
            Address::Loopback(address) => {
                let listener = TcpListener::bind(address).await?;
                let bound = Address::Loopback(listener.local_addr()?);
                Ok((Self::Tcp(listener), bound))
            }
            Address::Unix(path) => {
                remove_abandoned(path)?;
                let listener = Self::Unix(UnixListener::bind(path)?, path.clone());
                std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o600))?;
                Ok((listener, address.clone()))
            }
        }
    }

    /// The connection blocks, as standard streams do.
    async fn accept(&self) -> io::Result<OwnedFd> {
        match self {
            Self::Tcp(listener) => {
                let stream = listener.accept().await?.0.into_std()?;
                check_tcp(&stream)?;
                stream.set_nodelay(true)?;
                stream.set_nonblocking(false).map(|()| stream.into())
            }
            Self::Unix(listener, _) => {
                let stream = listener.accept().await?.0;
                check_unix(&stream)?;
                let stream = stream.into_std()?;
                stream.set_nonblocking(false).map(|()| stream.into())
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Self::Unix(_, path) = self {
            let _ = std::fs::remove_file(path);
        }
    }
}

/// A server that was killed leaves its socket behind. Any other file stays.
fn remove_abandoned(path: &Path) -> io::Result<()> {
    let is_socket = path.symlink_metadata().is_ok_and(|metadata| metadata.file_type().is_socket());
    let is_dead = || {
        std::os::unix::net::UnixStream::connect(path).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
    };
    if is_socket && is_dead() { std::fs::remove_file(path) } else { Ok(()) }
}

/// Serves until a termination signal, which also ends the sessions.
pub fn listen(address: &Address, log: Option<&Path>) -> Result<(), String> {
    let serve = async {
        let terminated = os::asked_to_end()?;
        let (listener, bound) = Listener::bind(address).await?;
        say!("Listening on {bound}");
        let accept = async {
            loop {
                if let Err(error) = listener.accept().await.and_then(|connection| start_session(connection, log)) {
                    tracing::warn!("refused a connection: {error}");
                    if error.kind() != ErrorKind::PermissionDenied {
                        tokio::time::sleep(REST_AFTER_ERROR).await;
                    }
                }
            }
        };
        tokio::select! { () = terminated => Ok(()), () = accept => Ok(()) }
    };
    block_on(serve).flatten().map_err(|error: io::Error| match error.kind() {
        ErrorKind::AddrInUse => format!("{address} is in use; choose another address"),
        _ => format!("cannot listen on {address}: {error}"),
    })
}

fn start_session(connection: OwnedFd, log: Option<&Path>) -> io::Result<()> {
    let mut command = crate::executable::server(log)?;
    os::tied_to_this_thread(&mut command).stdin(connection.try_clone()?).stdout(connection);
    let mut server = tokio::process::Command::from(command).spawn()?;
    tokio::spawn(async move { server.wait().await });
    Ok(())
}
