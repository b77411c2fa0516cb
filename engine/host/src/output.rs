//! What a launched program writes.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;

use lanescope_target::{Event, Stream};
use nix::fcntl::OFlag;
use nix::pty::{PtyMaster, grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};

use crate::os::notify::ring_when_readable;

/// More than a pseudo-terminal holds, so one drain gets all that a halted program wrote.
const DRAIN_LIMIT: u64 = 256 << 10;

/// Both streams are pseudo-terminals. The C library then flushes each line, and a program that outlives us after a
/// detach gets write errors and no SIGPIPE.
#[derive(Default)]
pub struct Output {
    channels: Vec<Channel>,
}

struct Channel {
    stream: Stream,
    master: PtyMaster,
    /// The start of a character whose end has not come.
    unfinished: Vec<u8>,
}

impl Output {
    /// Also returns the program's ends of stdout and stderr.
    pub fn open() -> io::Result<(Self, [File; 2])> {
        let (stdout, stdout_end) = Channel::open(Stream::Stdout)?;
        let (stderr, stderr_end) = Channel::open(Stream::Stderr)?;
        Ok((Self { channels: vec![stdout, stderr] }, [stdout_end, stderr_end]))
    }

    /// Returns whether more is waiting.
    pub fn drain(&mut self, events: &mut VecDeque<Event>) -> bool {
        let mut more = false;
        for Channel { stream, master, unfinished } in &mut self.channels {
            // An error means that nothing is left, for now or for good. What was read before it is kept.
            more |= master.take(DRAIN_LIMIT).read_to_end(unfinished).is_ok_and(|count| count > 0);
            let whole = unfinished.len() - unfinished_length(unfinished);
            if whole > 0 {
                events.push_back(Event::Output(*stream, String::from_utf8_lossy(&unfinished[..whole]).into_owned()));
                unfinished.drain(..whole);
            }
        }
        more
    }

    pub fn finish(&mut self, events: &mut VecDeque<Event>) {
        self.drain(events);
        let cut_short = self.channels.drain(..).filter(|channel| !channel.unfinished.is_empty());
        events.extend(cut_short.map(|channel| Event::Output(channel.stream, char::REPLACEMENT_CHARACTER.into())));
    }
}

impl Channel {
    fn open(stream: Stream) -> io::Result<(Self, File)> {
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC)?;
        grantpt(&master)?;
        unlockpt(&master)?;
        let end = File::options().write(true).custom_flags(libc::O_NOCTTY).open(ptsname_r(&master)?)?;
        let mut settings = tcgetattr(&end)?;
        cfmakeraw(&mut settings);
        tcsetattr(&end, SetArg::TCSANOW, &settings)?;
        ring_when_readable(&master)?;
        Ok((Self { stream, master, unfinished: Vec::new() }, end))
    }
}

/// How many bytes at the end could still become a character.
fn unfinished_length(bytes: &[u8]) -> usize {
    let tail = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    if str::from_utf8(tail).is_err_and(|error| error.error_len().is_none()) { tail.len() } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_start_of_a_character_is_held_back() {
        assert_eq!(unfinished_length("a€".as_bytes()), 0);
        assert_eq!(unfinished_length(&"a€".as_bytes()[..3]), 2);
        assert_eq!(unfinished_length(b"a\xff"), 0);
    }
}
