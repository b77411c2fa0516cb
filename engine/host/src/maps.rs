//! The kernel's list of a process's mappings.

use std::ffi::OsStr;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use nix::unistd::Pid;

#[derive(Debug, PartialEq, Eq)]
pub struct Mapping {
    pub range: Range<u64>,
    pub executable: bool,
    pub offset: u64,
    /// 0 where there is no file.
    pub inode: u64,
    /// A file, or a name such as `[vdso]`.
    pub path: PathBuf,
}

/// In rising order.
pub fn mappings(thread: Pid) -> io::Result<Vec<Mapping>> {
    Ok(std::fs::read(format!("/proc/{thread}/maps"))?.split(|byte| *byte == b'\n').filter_map(parse).collect())
}

pub fn is_executable(mappings: &[Mapping], address: u64) -> bool {
    mappings.iter().any(|mapping| mapping.executable && mapping.range.contains(&address))
}

fn parse(line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let ((start, end), permissions, offset, _device, inode) =
        (text()?.split_once('-')?, text()?, text()?, text()?, text()?);
    Some(Mapping {
        range: hex(start)?..hex(end)?,
        executable: permissions.contains('x'),
        offset: hex(offset)?,
        inode: inode.parse().ok()?,
        path: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into(),
    })
}
