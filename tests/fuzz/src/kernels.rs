//! What a program hands to the built-in GPU. It is loaded and decoded, but not run: any kernel may loop for ever.

#[path = "../../../engine/devices/builtin/src/service/bundles.rs"]
mod bundles;

use std::sync::Arc;

use lanescope_simt::{CodeObject, Gpu, Linked, Options, ProgramSource, SharedBytes};
use object::{Object, ObjectSection};

use crate::Target;
use crate::images::fixture;
use crate::patches::{Original, choose};

/// `None` for more than a program would be given here.
fn memory(size: u64) -> Option<SharedBytes> {
    let mut words = (size < 1 << 24).then(|| vec![0_u64; size as usize / 8 + 1])?;
    // SAFETY: the vector has that many bytes, which do not move with it.
    Some(unsafe { SharedBytes::new(1 << 32, words.as_mut_ptr().cast(), size, Arc::new(words)) })
}

fn with_gpu(originals: Vec<Original>, load: fn(&Gpu, Vec<u8>) -> Option<()>) -> Target {
    let gpu = Gpu::new(Options::default());
    originals.iter().for_each(|original| load(&gpu, original.bytes.clone()).expect("the whole file loads"));
    Box::new(move |input| {
        let (original, changes) = choose(&originals, input);
        load(&gpu, original.changed(changes));
    })
}

pub fn spirv() -> Target {
    let names = ["transform-nodebug", "unsupported", "types", "flow", "shared", "machine"];
    with_gpu(names.map(|name| Original::whole(fixture(&format!("spirv/{name}.spv")))).into(), |gpu, bytes| {
        let linked = Linked::new(ProgramSource { modules: vec![bytes], ..ProgramSource::default() }).ok()?;
        let variables = memory(linked.variables_size())?;
        gpu.unload(&gpu.load(linked, Some(variables)).ok()?);
        Some(())
    })
}

fn bundle(program: &str) -> Vec<u8> {
    let program = fixture(program);
    object::File::parse(&*program).unwrap().section_by_name(".hip_fatbin").unwrap().data().unwrap().to_vec()
}

pub fn code_object(program: &str) -> Vec<u8> {
    bundles::choose(&bundle(program)).unwrap().unwrap()
}

pub fn code_objects() -> Target {
    let originals =
        [("hip/features-optimised", ".text"), ("hip/arithmetic-optimised", ".text"), ("hip/multiply", ".note")];
    with_gpu(originals.map(|(name, favourite)| Original::elf(code_object(name), favourite)).into(), |gpu, bytes| {
        let object = CodeObject::parse("damaged".into(), bytes.into()).ok()?;
        let memory = memory(object.size())?;
        gpu.unload(&object.load(gpu, &memory).ok()?.program);
        Some(())
    })
}

pub fn bundles() -> Target {
    let originals = ["hip/multiply", "hip/add-compressed", "hip/add-foreign"].map(bundle).map(|bytes| {
        let parts = vec![0..32, 0..256, 0..bytes.len()];
        Original::new(bytes, parts)
    });
    Box::new(move |input| {
        let (original, changes) = choose(&originals, input);
        let bytes = original.changed(changes);
        let source = |offset: u64, size: u64| Some(bytes.get(offset as usize..)?.get(..size as usize)?.to_vec());
        let _ = (bundles::choose(&bytes), lanescope_link::bundle::size(source));
    })
}
