//! Addresses as kernels spell them, and as the driver wants them.

use lanescope_target::{Address, Space};

use crate::api::Location;
use crate::sys::{DEFAULT_SPACE, SLM_SPACE};

/// No address has more bits. Those above are copies of the highest, or tags.
pub const ADDRESS_BITS: u32 = 57;
/// A generic pointer has this in its top three bits if it points into shared local memory.
const SLM_TAG: u64 = 2;
/// The compiler sets this bit in a local pointer, so that none is null. The driver refuses an address without it.
pub const SLM_MARK: u64 = 1 << 28;

pub fn global(address: u64) -> Location {
    let unused = u64::BITS - ADDRESS_BITS;
    Location { space: DEFAULT_SPACE, address: ((address << unused).cast_signed() >> unused).cast_unsigned() }
}

pub fn locate(Address { space, offset }: Address) -> Location {
    if space == Space::Shared || offset >> 61 == SLM_TAG {
        Location { space: SLM_SPACE, address: u64::from(offset as u32) | SLM_MARK }
    } else {
        global(offset)
    }
}

/// How far into its group's shared local memory an address is, if it is there.
pub fn slm_offset(at: Location) -> Option<u64> {
    (at.space == SLM_SPACE).then_some(at.address & !SLM_MARK)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generic_pointer_loses_its_tag_and_keeps_its_sign() {
        let place = |offset| locate(Address::generic(offset));
        assert_eq!(place(0x2000_7fff_0000_0010), global(0x7fff_0000_0010));
        assert_eq!(place(0x3fff_8000_0000_0010).address, 0xffff_8000_0000_0010);
        assert_eq!(place(0xff00_0000_0020_0000).address, 0xff00_0000_0020_0000);
        assert_eq!(place(0x4000_0000_1000_0010), locate(Address { space: Space::Shared, offset: 0x10 }));
    }
}
