//! The host's side of the mailbox through which kernels print and report failed assertions.
//!
//! On hardware all waves share one. Here each has its own at the same address, so that no wave waits for another and
//! the mailbox is part of the wave's state.

use super::value::LANES;
use crate::memory::{offset_within, word_from, word_into};
use crate::spirv::{PrintArgument, Scalar, printf};

/// The upper half of the mailbox's address.
pub const APERTURE: u32 = 0x3_0000;
pub const ADDRESS: u64 = (APERTURE as u64) << 32;

/// The mailbox has one packet: a header, and eight words for each lane.
const HEADER: usize = 0x40;
const DOORBELL: usize = 0x80;
const PAYLOAD: usize = 0x100;
pub const SIZE: usize = PAYLOAD + 64 * 64;

const PRINT_SERVICE: u32 = 2;
const BEGINS: u64 = 1;
const ENDS: u64 = 2;
const MAX_MESSAGE: usize = 1 << 16;

#[derive(Clone)]
pub struct Hostcall {
    memory: Vec<u8>,
    messages: [Vec<u8>; LANES],
    /// What lanes have written to the standard error, which only a failed assertion does, before it traps.
    pub complaints: Vec<(usize, String)>,
}

impl Default for Hostcall {
    fn default() -> Self {
        let mut memory = vec![0; SIZE];
        let [headers, payloads, doorbell] = [HEADER, PAYLOAD, DOORBELL].map(|offset| ADDRESS + offset as u64);
        let free_packet = 1;
        for (bytes, word) in memory.chunks_mut(8).zip([headers, payloads, doorbell, free_packet]) {
            word_into(bytes, word);
        }
        Self { memory, messages: Default::default(), complaints: Vec::new() }
    }
}

impl Hostcall {
    pub fn bytes(&mut self, address: u64, size: u8) -> Option<&mut [u8]> {
        let offset = offset_within(ADDRESS, SIZE as u64, address, size.into())?;
        Some(&mut self.memory[offset as usize..][..size.into()])
    }

    /// Answers the packet, if it has been sent. Returns what is to be printed.
    pub fn serve(&mut self) -> Result<Vec<u8>, String> {
        let (lanes, service) =
            (word_from(&self.memory[HEADER + 8..][..8]), word_from(&self.memory[HEADER + 16..][..4]));
        let mut printed = Vec::new();
        if self.memory[HEADER + 20] & 1 == 0 {
            return Ok(printed);
        }
        if service != PRINT_SERVICE.into() {
            return Err(format!("unsupported request: the built-in GPU lacks hostcall service {service}"));
        }
        for lane in (0..LANES).filter(|lane| lanes >> lane & 1 != 0) {
            let (first, words) = self.memory[PAYLOAD + 64 * lane..][..64].split_at_mut(8);
            let (descriptor, message) = (word_from(first), &mut self.messages[lane]);
            if descriptor & BEGINS != 0 {
                message.clear();
            }
            message.extend(&words[..8 * (descriptor as usize >> 5 & 7)]);
            if message.len() > MAX_MESSAGE {
                return Err(format!("printf: one call may pass {MAX_MESSAGE} bytes"));
            }
            let mut answer = descriptor & !BEGINS;
            if descriptor & ENDS != 0 {
                let text = format(message.get(8..).unwrap_or_default())?;
                answer = text.len() as u64;
                if message.first().is_some_and(|stream| stream & 1 != 0) {
                    self.complaints.push((lane, String::from_utf8_lossy(&text).trim_end().to_owned()));
                } else {
                    printed.extend(text);
                }
            }
            word_into(first, answer);
        }
        self.memory[HEADER + 20] &= !1;
        Ok(printed)
    }
}

/// A message holds the format and then the arguments, each padded to eight bytes. Strings are there by value.
fn format(message: &[u8]) -> Result<Vec<u8>, String> {
    let string = |at: usize| message.get(at..).and_then(|rest| rest.split(|&byte| byte == 0).next());
    let after = |at: usize| at + (string(at).map_or(0, <[u8]>::len) + 1).next_multiple_of(8);
    let (format, mut at, mut arguments, mut converting) = (string(0).unwrap_or_default(), after(0), Vec::new(), false);
    for &letter in format {
        if letter == b'%' || !converting {
            converting ^= letter == b'%';
        } else if let Some(word) = message.get(at..at + 8).filter(|_| b"*diouxXfFeEgGaAcsp".contains(&letter)) {
            let scalar = if b"fFeEgGaA".contains(&letter) { Scalar::F64 } else { Scalar::I64 };
            let (bits, next) = if letter == b's' { (at as u64, after(at)) } else { (word_from(word), at + 8) };
            arguments.push(PrintArgument { scalar, components: vec![bits] });
            (at, converting) = (next, letter == b'*');
        }
    }
    printf(format, &arguments, &mut |at| string(at as usize).map(<[u8]>::to_vec)).map_err(|error| error.to_string())
}
