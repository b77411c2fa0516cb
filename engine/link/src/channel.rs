//! Frames on a Unix socket: a length of four bytes, then the message. A file may travel with the length.

use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use nix::errno::Errno;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::MAX_MESSAGE;

/// The socket lies beside the driver library, which is how the driver finds it.
pub const SOCKET_NAME: &str = "socket";
/// The most that Linux passes at once. With room for them all, none is received unseen and leaked.
const MAX_FILES: usize = 253;

pub fn listen(folder: &Path) -> io::Result<UnixListener> {
    at_socket(folder, UnixListener::bind)
}

/// A socket's path may have only 107 bytes, so the folder is named by a descriptor.
fn at_socket<T>(folder: &Path, open: impl FnOnce(String) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(folder)?;
    open(format!("/proc/thread-self/fd/{}/{SOCKET_NAME}", folder.as_raw_fd()))
}

/// One end of a connection. It has no timeouts, as either end may be held in a debugger for hours.
pub struct Channel(pub UnixStream);

impl Channel {
    pub fn connect(folder: &Path) -> io::Result<Self> {
        at_socket(folder, |path| retry(|| UnixStream::connect(&path))).map(Self)
    }

    pub fn send(&self, message: &impl Serialize, file: Option<BorrowedFd<'_>>) -> io::Result<()> {
        let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
        let length = checked_length(frame.len() - 4)? as u32;
        frame[..4].copy_from_slice(&length.to_le_bytes());
        let file = file.map(|file| [file.as_raw_fd()]);
        let mut control = file.as_ref().map(|file| ControlMessage::ScmRights(file));
        let mut rest = frame.as_slice();
        while !rest.is_empty() {
            let (socket, parts) = (self.0.as_raw_fd(), [IoSlice::new(rest)]);
            let sent = retry(|| Ok(sendmsg::<()>(socket, &parts, control.as_slice(), MsgFlags::MSG_NOSIGNAL, None)?))?;
            (rest, control) = (&rest[sent..], None);
        }
        Ok(())
    }

    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Option<OwnedFd>)> {
        let mut header = [0; 4];
        let (count, file) = retry(|| receive_with_file(self.0.as_fd(), &mut header))?;
        (&self.0).read_exact(&mut header[count..])?;
        let length = checked_length(u32::from_le_bytes(header) as usize)?;
        // Memory is taken as the bytes come, not on the header's word.
        let mut body = Vec::with_capacity(length.min(4096));
        if (&self.0).take(length as u64).read_to_end(&mut body)? < length {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let message = postcard::from_bytes(&body).map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?;
        Ok((message, file))
    }
}

fn checked_length(length: usize) -> io::Result<usize> {
    if length > MAX_MESSAGE {
        let text = format!("a message of {length} bytes is over the limit of {} MiB", MAX_MESSAGE >> 20);
        return Err(io::Error::new(ErrorKind::InvalidData, text));
    }
    Ok(length)
}

fn receive_with_file(socket: BorrowedFd<'_>, bytes: &mut [u8]) -> io::Result<(usize, Option<OwnedFd>)> {
    let mut space = nix::cmsg_space!([RawFd; MAX_FILES]);
    let mut parts = [IoSliceMut::new(bytes)];
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut parts, Some(&mut space), MsgFlags::MSG_CMSG_CLOEXEC)?;
    let mut last = None;
    for control in message.cmsgs().map_err(|_| Errno::EMFILE)? {
        if let ControlMessageOwned::ScmRights(files) = control {
            for file in files {
                // SAFETY: the kernel has just made this descriptor for us, and nothing else knows it.
                last = Some(unsafe { OwnedFd::from_raw_fd(file) });
            }
        }
    }
    Ok((message.bytes, last))
}

fn retry<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn receive_after(bytes: &[u8]) -> ErrorKind {
        let (mut near, far) = UnixStream::pair().unwrap();
        near.write_all(bytes).unwrap();
        drop(near);
        Channel(far).receive::<crate::Request>().unwrap_err().kind()
    }

    #[test]
    fn a_long_message_and_its_file_cross_a_socket_with_a_long_path() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("long name ".repeat(20));
        std::fs::create_dir(&folder).unwrap();
        let listener = listen(&folder).unwrap();
        let near = Channel::connect(&folder).unwrap();
        let far = Channel(listener.accept().unwrap().0);
        let file = tempfile::tempfile().unwrap();
        file.set_len(77).unwrap();
        let text = "lane".repeat(1 << 18);
        std::thread::scope(|scope| {
            scope.spawn(|| near.send(&text, Some(file.as_fd())).unwrap());
            let (received, file) = far.receive::<String>().unwrap();
            assert!(received == text);
            assert_eq!(File::from(file.unwrap()).metadata().unwrap().len(), 77);
        });
    }

    #[test]
    fn broken_frames_are_errors() {
        assert_eq!(receive_after(&[]), ErrorKind::UnexpectedEof);
        assert_eq!(receive_after(&[9, 0]), ErrorKind::UnexpectedEof);
        assert_eq!(receive_after(&[9, 0, 0, 0, 1]), ErrorKind::UnexpectedEof);
        assert_eq!(receive_after(&[255, 255, 255, 255]), ErrorKind::InvalidData);
        assert_eq!(receive_after(&[1, 0, 0, 0, 99]), ErrorKind::InvalidData);
    }
}
