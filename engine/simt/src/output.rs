//! What a dispatch prints.

/// In bytes, for one dispatch.
const CAPACITY: usize = 16 << 20;

/// The text of some of a dispatch's groups.
#[derive(Clone)]
pub struct Output {
    chunks: Vec<(u64, Vec<u8>)>,
    room: usize,
    overflowed: bool,
}

impl Output {
    /// One of `shares` that will be joined.
    pub fn new(shares: usize) -> Self {
        Self { chunks: Vec::new(), room: CAPACITY / shares, overflowed: false }
    }

    /// False if there is no room.
    pub fn print(&mut self, group: u64, text: &[u8]) -> bool {
        self.overflowed |= text.len() > self.room;
        if self.overflowed || text.is_empty() {
            return !self.overflowed;
        }
        self.room -= text.len();
        match self.chunks.last_mut() {
            Some((last, chunk)) if *last == group => chunk.extend(text),
            _ => self.chunks.push((group, text.to_vec())),
        }
        true
    }

    /// Everything in the order of the groups, whichever core ran them.
    pub fn join(shares: Vec<Self>) -> String {
        let overflowed = shares.iter().any(|share| share.overflowed);
        let mut chunks: Vec<_> = shares.into_iter().flat_map(|share| share.chunks).collect();
        chunks.sort_by_key(|(group, _)| *group);
        let mut text: Vec<u8> = chunks.into_iter().flat_map(|(_, text)| text).collect();
        if overflowed {
            text.extend(
                format!("\nlanescope: the kernel filled its {} MiB for printf, and the rest is lost\n", CAPACITY >> 20)
                    .bytes(),
            );
        }
        String::from_utf8_lossy(&text).into_owned()
    }
}
