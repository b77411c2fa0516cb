//! Little-endian fields of the driver's packed records.

/// A record that newer drivers extend. Fields beyond its end read as zero, which is how the driver spells "absent".
#[derive(Clone, Copy, Default)]
pub struct Record<'a>(pub &'a [u8]);

impl Record<'_> {
    fn field<const N: usize>(self, offset: usize) -> [u8; N] {
        self.0.get(offset..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
    }

    pub fn u16(self, offset: usize) -> u16 {
        u16::from_le_bytes(self.field(offset))
    }

    pub fn u32(self, offset: usize) -> u32 {
        u32::from_le_bytes(self.field(offset))
    }

    pub fn u64(self, offset: usize) -> u64 {
        u64::from_le_bytes(self.field(offset))
    }

    pub fn dim3(self, offset: usize) -> lanescope_target::Dim3 {
        [0, 4, 8].map(|axis| u64::from(self.u32(offset + axis))).into()
    }

    /// The text from `offset` to the next NUL.
    pub fn text(self, offset: usize) -> String {
        let rest = self.0.get(offset..).unwrap_or_default();
        String::from_utf8_lossy(rest.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
    }
}

/// The `size` bytes at `offset`, if they are all there.
pub fn slice(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?)
}
