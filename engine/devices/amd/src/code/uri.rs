//! Where the loader says that a code object's file is.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

#[derive(Debug, PartialEq, Eq)]
pub enum Uri {
    /// With no size, it is the rest of the file.
    File {
        path: PathBuf,
        offset: u64,
        size: Option<u64>,
    },
    Memory {
        address: u64,
        size: u64,
    },
}

impl Uri {
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://")?;
        let (path, range) = rest.split_once(['#', '?']).unwrap_or((rest, ""));
        let field = |name: &str| range.split('&').find_map(|pair| pair.strip_prefix(name)).map(number);
        let (offset, size) =
            (field("offset=").unwrap_or(Some(0))?, field("size=").map_or(Some(None), |size| size.map(Some))?);
        match scheme.to_ascii_lowercase().as_str() {
            "file" => Some(Self::File { path: unescape(path)?, offset, size }),
            "memory" => Some(Self::Memory { address: offset, size: size? }),
            _ => None,
        }
    }
}

/// As C spells it.
fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => u64::from_str_radix(text, if text.starts_with('0') { 8 } else { 10 }).ok(),
    }
}

fn unescape(text: &str) -> Option<PathBuf> {
    let mut parts = text.split('%');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (digits, rest) = part.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.as_bytes());
    }
    Some(OsString::from_vec(bytes).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_documented_form_is_read() {
        let file = |path: &str, offset, size| Some(Uri::File { path: path.into(), offset, size });
        assert_eq!(Uri::parse("file:///a%20b/c%23d"), file("/a b/c#d", 0, None));
        assert_eq!(Uri::parse("file:///a#offset=0x2000&size=100"), file("/a", 0x2000, Some(100)));
        assert_eq!(Uri::parse("file:///a?offset=010&size=0"), file("/a", 8, Some(0)));
        assert_eq!(Uri::parse("memory://12#offset=0X10&size=3"), Some(Uri::Memory { address: 16, size: 3 }));
    }

    #[test]
    fn a_damaged_one_is_refused() {
        for text in ["/a", "ftp:///a", "file:///a%2", "file:///a#offset=x", "file:///a#size=-1", "memory://1#offset=4"]
        {
            assert_eq!(Uri::parse(text), None, "{text}");
        }
    }
}
