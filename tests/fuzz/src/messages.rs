//! What editors and the driver send.

#[allow(dead_code)]
#[path = "../../../adapter/src/transport/framing.rs"]
mod framing;

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::task::{Context, Poll, Waker};

use lanescope_link::{Binary, BinaryKind, Channel, Request};

pub fn dap(mut input: &[u8]) {
    loop {
        let read = std::pin::pin!(framing::read_frame(&mut input, framing::MAX_MESSAGE_BYTES));
        let Poll::Ready(Ok(Some(content))) = read.poll(&mut Context::from_waker(Waker::noop())) else { return };
        let _ = serde_json::from_slice::<serde_json::Value>(&content);
    }
}

pub fn socket(input: &[u8]) {
    let (mut near, far) = UnixStream::pair().unwrap();
    near.write_all(&[&(input.len() as u32).to_le_bytes(), input, input].concat()).unwrap();
    drop(near);
    let channel = Channel(far);
    while channel.receive::<Request>().is_ok() {}

    let empty = Binary { kind: BinaryKind::Object, units: Vec::new() }.to_bytes();
    Binary::from_bytes(&[&empty[..empty.len() - 2], input].concat());
}
