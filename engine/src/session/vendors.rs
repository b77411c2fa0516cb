//! The makers whose GPUs can be debugged.

use lanescope_target::Vendor;

pub(super) const VENDORS: &[&dyn Vendor] =
    &[&lanescope_cuda::Nvidia, &lanescope_amd::Amd, &lanescope_level_zero::LevelZero];
