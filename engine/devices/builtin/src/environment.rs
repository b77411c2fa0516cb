//! The environment in which unmodified programs use the built-in GPU.

use std::ffi::OsString;
use std::path::Path;

const SET: &[(&str, &str)] = &[
    // The list that ships with Intel's compiler admits no other vendor's OpenCL device.
    ("SYCL_DEVICE_ALLOWLIST", "BackendName:opencl"),
    ("ONEAPI_DEVICE_SELECTOR", "opencl:*"),
    ("LIBOMPTARGET_PLUGIN", "opencl"),
    ("PYOPENCL_CTX", "lanescope"),
    // PyOpenCL's cache appends a random line to each source, which then matches no file.
    ("PYOPENCL_NO_CACHE", "1"),
];

/// Each of these can put another device first, or hide ours.
const UNSET: &[&str] = &[
    "OCL_ICD_FILENAMES",
    "OCL_ICD_DEFAULT_PLATFORM",
    "SYCL_DEVICE_FILTER",
    "SYCL_DEVICE_TYPE",
    "LIBOMPTARGET_DEVICETYPE",
    "OMP_DEFAULT_DEVICE",
];

pub fn changes(folder: &Path, lookup: impl Fn(&str) -> Option<OsString>) -> Vec<(OsString, Option<OsString>)> {
    // The library path makes the driver the program's loader. A loader that comes by RPATH or under another name finds
    // it through the vendors folder.
    let mut library_path = OsString::from(folder);
    if let Some(theirs) = lookup("LD_LIBRARY_PATH").filter(|theirs| !theirs.is_empty()) {
        library_path.push(":");
        library_path.push(theirs);
    }
    let mut set = vec![("LD_LIBRARY_PATH", library_path), ("OCL_ICD_VENDORS", folder.join("").into())];
    set.extend(SET.iter().map(|&(name, value)| (name, value.into())));
    // By default a target region that cannot be offloaded runs on the host without a word.
    if !lookup("OMP_TARGET_OFFLOAD").is_some_and(|theirs| theirs.eq_ignore_ascii_case("default")) {
        set.push(("OMP_TARGET_OFFLOAD", "MANDATORY".into()));
    }
    let unset = UNSET.iter().filter(|name| lookup(name).is_some()).map(|name| (name.into(), None));
    set.into_iter().map(|(name, value)| (name.into(), Some(value))).chain(unset).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(name: &str, before: Option<&str>) -> Option<Option<OsString>> {
        let all = changes(Path::new("/ours"), |asked| before.filter(|_| asked == name).map(OsString::from));
        all.into_iter().find(|(changed, _)| changed == name).map(|(_, value)| value)
    }

    #[test]
    fn the_library_path_keeps_the_users_folders_and_gains_no_empty_one() {
        assert_eq!(change("LD_LIBRARY_PATH", Some("/a:/b")), Some(Some("/ours:/a:/b".into())));
        assert_eq!(change("LD_LIBRARY_PATH", Some("")), Some(Some("/ours".into())));
    }

    #[test]
    fn only_what_would_hide_the_device_is_overridden() {
        assert_eq!(change("OCL_ICD_FILENAMES", Some("libother.so")), Some(None));
        assert_eq!(change("OMP_TARGET_OFFLOAD", Some("disabled")), Some(Some("MANDATORY".into())));
        assert_eq!(change("OMP_TARGET_OFFLOAD", Some("DEFAULT")), None);
    }
}
