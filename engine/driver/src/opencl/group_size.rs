//! The group size of a launch that names none.

use std::cmp::Reverse;

/// A few waves, so that a stop shows neither one wave per group nor the whole range in one.
const PREFERRED: u64 = 64;
const LARGEST: u64 = 256;

/// A size that divides `global`. It wastes as few lanes as it can, then is near the preferred size, then is wide.
pub fn choose(global: [u64; 3], width: u64) -> [u64; 3] {
    let [xs, ys, zs] =
        global.map(|size| (1..=LARGEST.min(size.max(1))).filter(|part| size.is_multiple_of(*part)).collect::<Vec<_>>());
    let mut candidates = Vec::new();
    for &x in &xs {
        for &y in ys.iter().take_while(|&&y| x * y <= LARGEST) {
            candidates.extend(zs.iter().take_while(|&&z| x * y * z <= LARGEST).map(|&z| [x, y, z]));
        }
    }
    let merit = |&[x, y, z]: &[u64; 3]| {
        let items = x * y * z;
        (items * LARGEST / items.next_multiple_of(width), Reverse(items.abs_diff(PREFERRED)), x, y)
    };
    candidates.into_iter().max_by_key(merit).unwrap_or([1; 3])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_are_whole_waves_where_the_range_allows() {
        assert_eq!(choose([64, 1, 1], 16), [64, 1, 1]);
        assert_eq!(choose([1 << 20, 1, 1], 8), [64, 1, 1]);
        assert_eq!(choose([96, 1, 1], 16), [48, 1, 1]);
        assert_eq!(choose([96, 1, 1], 32), [96, 1, 1]);
        assert_eq!(choose([4, 64, 1], 16), [4, 16, 1]);
    }

    #[test]
    fn other_ranges_are_still_divided() {
        assert_eq!(choose([10, 1, 1], 16), [10, 1, 1]);
        assert_eq!(choose([1000, 1, 1], 16), [125, 1, 1]);
        assert_eq!(choose([1009, 1, 1], 16), [1, 1, 1]);
        assert_eq!(choose([0, 1, 1], 16), [1, 1, 1]);
    }
}
