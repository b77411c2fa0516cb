//! CUDA core dumps.

use lanescope_cuda::Nvidia;
use lanescope_target::{Device, Space, Vendor};

use crate::Target;
use crate::images::cuda_dump;
use crate::patches::{Original, section_table};

pub fn ask_everything(dump: &mut dyn Device) {
    while dump.poll().is_some() {}
    let _ = (dump.devices(), dump.dispatches());
    for wave in dump.waves().unwrap() {
        let _ = (dump.call_stacks(wave.id), dump.shared_segment(wave.id), wave.occupied());
        wave.live.iter().for_each(|lane| _ = wave.work_item(lane));
        for group in dump.registers(wave.id, wave.pc).unwrap() {
            group.registers.iter().take(2).for_each(|it| drop(dump.read_register(wave.id, wave.live, it.register)));
        }
        for (space, offset) in [(Space::Private, 0xff_fd00), (Space::Parameter, 0x210), (Space::Generic, wave.pc.0)] {
            dump.read_memory(wave.id, wave.live, space, &[offset; 64], 16);
        }
    }
}

pub fn target() -> Target {
    const TABLES: std::ops::RangeInclusive<u64> = 0x8000_0007..=0x8000_0010;
    let bytes = cuda_dump("ledger-light.nvcudmp.xz");
    let field = |header: &[u8], at: usize| u64::from_le_bytes(header[at..][..8].try_into().unwrap());
    let headers = bytes[section_table(&bytes)].chunks(64).filter(|header| TABLES.contains(&(field(header, 0) >> 32)));
    let tables = headers.map(|header| field(header, 24) as usize..(field(header, 24) + field(header, 32)) as usize);
    let parts = tables.chain([0..64]).chain(vec![section_table(&bytes); 16]).collect();
    let (original, file) = (Original::new(bytes, parts), tempfile::NamedTempFile::new().unwrap());
    Box::new(move |changes| {
        std::os::unix::fs::FileExt::write_all_at(file.as_file(), &original.changed(changes), 0).unwrap();
        if let Ok(mut dump) = Nvidia.open_dump(file.path(), &[]) {
            ask_everything(&mut *dump);
        }
    })
}
