//! Finds the code object that the built-in GPU can run among those that a HIP program holds.

use std::io::Read;
use std::ops::Range;

use lanescope_link::OtherProcessors;
use lanescope_link::bundle::{self, Source};

/// In order of preference.
const PROCESSORS: [&str; 3] = ["gfx1201", "gfx1200", "gfx12-generic"];
const MAX_EXPANDED: u64 = 1 << 30;

fn part(bytes: &[u8], place: Range<u64>) -> Option<&[u8]> {
    bytes.get(place.start as usize..place.end as usize)
}

fn source(bytes: &[u8]) -> impl Source {
    |offset: u64, size| Some(part(bytes, offset..offset.checked_add(size)?)?.to_vec())
}

fn expand(bytes: &[u8], compressed: bundle::Compressed) -> Result<Vec<u8>, String> {
    if !compressed.is_zstd {
        return Err("the bundle is compressed with zlib; build it without --offload-compress".into());
    }
    let data = part(bytes, compressed.data).ok_or("the compressed bundle is cut short")?;
    let damaged = |error: &dyn std::error::Error| format!("the compressed bundle is damaged: {error}");
    let decoder = ruzstd::decoding::StreamingDecoder::new(data).map_err(|error| damaged(&error))?;
    let mut expanded = Vec::new();
    decoder.take(MAX_EXPANDED).read_to_end(&mut expanded).map_err(|error| damaged(&error))?;
    Ok(expanded)
}

pub fn choose(bytes: &[u8]) -> Result<Result<Vec<u8>, OtherProcessors>, String> {
    if bytes.starts_with(bundle::ELF) {
        return Ok(Ok(bytes.to_vec()));
    }
    let expanded = bundle::compressed(&source(bytes)).map(|compressed| expand(bytes, compressed)).transpose()?;
    let bytes = expanded.as_deref().unwrap_or(bytes);
    let entries = bundle::entries(&source(bytes)).ok_or("it is no code object or bundle, or is damaged")?;
    // A target is such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`.
    let processor = |target: &str| Some(target.split_once("--")?.1.split(':').next()?.to_owned());
    let held: Vec<_> = entries.into_iter().filter_map(|(target, place)| Some((processor(&target)?, place))).collect();
    match PROCESSORS.iter().find_map(|wanted| held.iter().find(|(processor, _)| processor == wanted)) {
        Some((_, place)) => Ok(Ok(part(bytes, place.clone()).ok_or("the bundle is cut short")?.to_vec())),
        None => Ok(Err(held.into_iter().map(|(processor, _)| processor).filter(|name| !name.is_empty()).collect())),
    }
}
