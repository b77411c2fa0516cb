//! Parts of places.

use lanescope_symbols::{BitField, Piece, Place};
use lanescope_target::Unavailable;

use crate::scalar::{Number, Scalar, bits_of, extend};

/// The place that starts `bytes` further on.
pub fn shift(place: &Place, bytes: u64) -> Place {
    match place {
        _ if bytes == 0 => place.clone(),
        Place::Memory(address) => Place::Memory(address.plus(bytes)),
        Place::Register { register, offset } => {
            Place::Register { register: *register, offset: offset.saturating_add(bytes as usize) }
        }
        Place::Bytes(all) => Place::Bytes(all.get(bytes as usize..).unwrap_or_default().into()),
        Place::Pieces(_) => Place::Pieces(cut(place, bytes, u64::MAX).into()),
        Place::Unavailable(_) => place.clone(),
    }
}

/// The pieces that hold `size` bytes from `offset` on. They fall short where the place does.
pub fn cut(place: &Place, offset: u64, size: u64) -> Vec<Piece> {
    let (mut skip, mut wanted) = (offset.saturating_mul(8), size.saturating_mul(8));
    let Place::Pieces(pieces) = place else {
        return vec![Piece { place: place.clone(), bit_offset: skip, bits: wanted }];
    };
    let overlap = |piece: &Piece| {
        let skipped = skip.min(piece.bits);
        let bits = wanted.min(piece.bits - skipped);
        (skip, wanted) = (skip - skipped, wanted - bits);
        (bits > 0).then(|| Piece {
            place: piece.place.clone(),
            bit_offset: piece.bit_offset.saturating_add(skipped),
            bits,
        })
    };
    pieces.iter().filter_map(overlap).collect()
}

/// Where `size` bytes from `offset` on are. It is in pieces only if it has to be.
pub fn narrow(place: &Place, offset: u64, size: usize) -> Place {
    if matches!(place, Place::Pieces(_))
        && let [piece] = cut(place, offset, size as u64).as_slice()
        && piece.bit_offset % 8 == 0
        && piece.bits == size as u64 * 8
    {
        return shift(&piece.place, piece.bit_offset / 8);
    }
    shift(place, offset)
}

/// The chosen components of a vector, each of `size` bytes.
pub fn swizzle(vector: &Place, components: &[u8], size: u64) -> Place {
    let pieces = |component: &u8| {
        let mut pieces = cut(vector, u64::from(*component) * size, size);
        let missing = size * 8 - pieces.iter().map(|piece| piece.bits).sum::<u64>();
        let gap = Piece { place: Place::Unavailable(Unavailable::OptimizedOut), bit_offset: 0, bits: missing };
        pieces.extend((missing > 0).then_some(gap));
        pieces
    };
    match vector {
        Place::Unavailable(_) => vector.clone(),
        _ => Place::Pieces(components.iter().flat_map(pieces).collect()),
    }
}

/// How many bytes a bit field touches.
pub fn bit_field_size(field: BitField) -> usize {
    (u32::from(field.offset) + field.width.min(120)).div_ceil(8) as usize
}

pub fn bit_field_value(field: BitField, scalar: Scalar, bytes: &[u8]) -> Number {
    Number::Integer(extend(bits_of(bytes) >> (field.offset % 8), field.width, scalar.is_signed()))
}
