//! What a dispatch prints.

/// In bytes, for one dispatch.
const CAPACITY: usize = 16 << 20;

/// The text of some of a dispatch's groups.
pub struct Output {
    text: Vec<u8>,
    /// Where each group's stretches of it start.
    starts: Vec<(usize, u64)>,
    /// How much has been printed by now. It is less than there is while the past is replayed.
    pub position: usize,
    capacity: usize,
    overflowed: bool,
}

impl Output {
    /// One of `shares` that will be joined.
    pub fn new(shares: usize) -> Self {
        Self { text: Vec::new(), starts: Vec::new(), position: 0, capacity: CAPACITY / shares, overflowed: false }
    }

    /// False if there is no room.
    pub fn print(&mut self, group: u64, text: &[u8]) -> bool {
        let fits = self.position + text.len() <= self.capacity;
        self.overflowed |= !fits;
        if fits && self.position == self.text.len() && !text.is_empty() {
            if self.starts.last().is_none_or(|&(_, last)| last != group) {
                self.starts.push((self.position, group));
            }
            self.text.extend(text);
        }
        self.position += if fits { text.len() } else { 0 };
        fits
    }

    pub fn drop_future(&mut self) {
        self.text.truncate(self.position);
        self.position = self.text.len();
        self.starts.retain(|&(start, _)| start < self.position);
    }

    /// Everything in the order of the groups, whichever core ran them.
    pub fn join(shares: &[Self]) -> String {
        let mut chunks = Vec::new();
        for share in shares {
            let ends = share.starts.iter().skip(1).map(|&(start, _)| start).chain([share.text.len()]);
            chunks.extend(share.starts.iter().zip(ends).map(|(&(start, group), end)| (group, &share.text[start..end])));
        }
        chunks.sort_by_key(|&(group, _)| group);
        let bytes: Vec<u8> = chunks.into_iter().flat_map(|(_, text)| text).copied().collect();
        let mut text = String::from_utf8_lossy(&bytes).into_owned();
        if shares.iter().any(|share| share.overflowed) {
            text += &format!(
                "\nlanescope: the kernel filled its {} MiB for printf, and the rest is lost\n",
                CAPACITY >> 20
            );
        }
        text
    }
}
