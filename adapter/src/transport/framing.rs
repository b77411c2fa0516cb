//! `Content-Length` frames.

use serde_json::Value;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

/// The largest message that a client may send.
pub const MAX_MESSAGE_BYTES: u64 = 16 << 20;
const MAX_HEADER_BYTES: u64 = 4096;

/// After one of these, the start of the next message cannot be found.
#[derive(Debug, thiserror::Error)]
pub enum FramingError {
    #[error("expected a header such as `Content-Length: 120`, but got {0:?}")]
    NotAHeader(String),
    #[error("a message has no `Content-Length` header")]
    NoLength,
    #[error("a message's headers are longer than {MAX_HEADER_BYTES} bytes")]
    LongHeader,
    #[error("a message of {length} bytes is over the limit of {limit} bytes")]
    TooLarge { length: u64, limit: u64 },
    #[error("the input ended inside a message; check that `Content-Length` counts bytes")]
    Truncated,
    #[error("cannot read the input: {0}")]
    Io(#[from] std::io::Error),
}

pub fn frame(message: &Value) -> Vec<u8> {
    frame_parts(&[&message.to_string()])
}

/// The frame of a message whose text comes in parts.
pub fn frame_parts(parts: &[&str]) -> Vec<u8> {
    let header = format!("Content-Length: {}\r\n\r\n", parts.iter().map(|part| part.len()).sum::<usize>());
    [&[header.as_str()], parts].concat().concat().into_bytes()
}

/// The next message's content, or `None` where the input ends between messages.
pub async fn read_frame(input: &mut (impl AsyncBufRead + Unpin), limit: u64) -> Result<Option<Vec<u8>>, FramingError> {
    let Some(length) = read_headers(input).await? else { return Ok(None) };
    if length > limit {
        return Err(FramingError::TooLarge { length, limit });
    }
    let mut content = Vec::new();
    let read = input.take(length).read_to_end(&mut content).await?;
    if read as u64 == length { Ok(Some(content)) } else { Err(FramingError::Truncated) }
}

async fn read_headers(input: &mut (impl AsyncBufRead + Unpin)) -> Result<Option<u64>, FramingError> {
    let mut input = input.take(MAX_HEADER_BYTES);
    let (mut length, mut started) = (None, false);
    loop {
        let mut bytes = Vec::new();
        if input.read_until(b'\n', &mut bytes).await? == 0 || input.limit() == 0 {
            return match (input.limit(), started) {
                (0, _) => Err(FramingError::LongHeader),
                (_, true) => Err(FramingError::Truncated),
                (_, false) => Ok(None),
            };
        }
        let line = String::from_utf8_lossy(&bytes);
        match line.trim() {
            "" if started => return length.map(Some).ok_or(FramingError::NoLength),
            // Some clients end each message with a line break that its length does not count.
            "" => {}
            line => {
                started = true;
                length = content_length(line)?.or(length);
            }
        }
    }
}

/// `None` for any other header.
fn content_length(line: &str) -> Result<Option<u64>, FramingError> {
    let bad = || FramingError::NotAHeader(line.chars().take(60).collect());
    let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let (name, value) = line.split_once(':').filter(|(name, _)| is_name(name)).ok_or_else(bad)?;
    name.eq_ignore_ascii_case("Content-Length").then(|| value.trim().parse().map_err(|_| bad())).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn other_headers_and_breaks_between_messages_are_passed_over() {
        let mut input = &b"content-length: 2\r\nContent-Type: x\r\n\r\n{}\r\nContent-Length:1\n\n7\r\n"[..];
        assert_eq!(read_frame(&mut input, 9).await.unwrap().unwrap(), b"{}");
        assert_eq!(read_frame(&mut input, 9).await.unwrap().unwrap(), b"7");
        assert!(read_frame(&mut input, 9).await.unwrap().is_none());
    }

    #[tokio::test]
    async fn lengths_count_bytes() {
        let bytes = frame(&"größe".into());
        assert_eq!(read_frame(&mut &bytes[..], 9).await.unwrap().unwrap(), "\"größe\"".as_bytes());
    }

    #[tokio::test]
    async fn each_kind_of_broken_frame_is_named() {
        let endless = "x".repeat(10_000);
        for (input, expected) in [
            ("Content-Length: 99999999999\r\n\r\n", "over the limit"),
            ("Content-Length: -1\r\n\r\n", "but got \"Content-Length: -1\""),
            ("{\"seq\": 1}\n", "expected a header"),
            ("Content-Type: x\r\n\r\n", "no `Content-Length`"),
            ("Content-Length: 5\r\n\r\n{}", "ended inside"),
            ("Content-Length: 5\r\n", "ended inside"),
            (&endless, "longer than"),
        ] {
            let error = read_frame(&mut input.as_bytes(), MAX_MESSAGE_BYTES).await.unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
