//! The other end of runtime.c, which makes the program pass the loader's breakpoint at each change of its code.

use std::io::{self, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use lanescope_target::{Control, Event as Report, Image, ImageData, Resume};

use crate::CARD;
use crate::card::{CodeObject, Runtime};
use crate::client::Event;
use crate::settings::{SETTINGS, complain, path};

pub fn start() {
    let listener = UnixListener::bind(path("socket")).unwrap();
    std::thread::spawn(move || {
        for program in listener.incoming().flatten() {
            // It ends with the program.
            let _ = serve(program);
            CARD.lock().forget_program();
        }
    });
}

fn receive(program: &mut UnixStream) -> io::Result<u64> {
    let mut word = [0; 8];
    program.read_exact(&mut word).map(|()| u64::from_le_bytes(word))
}

/// Waits for a moment, and fails if the program has ended.
fn pause(program: &mut UnixStream) -> io::Result<()> {
    program.set_read_timeout(Some(Duration::from_millis(1)))?;
    match program.read(&mut [0]) {
        Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
        Ok(1..) | Err(_) => program.set_read_timeout(None),
    }
}

fn serve(mut program: UnixStream) -> io::Result<()> {
    let runtime = Runtime { pid: receive(&mut program)? as u32, hook: receive(&mut program)? };
    let gpu = {
        let mut card = CARD.lock();
        card.runtime = Some(runtime);
        card.announce_runtime();
        card.gpu.clone()
    };
    while CARD
        .lock()
        .client
        .as_ref()
        .is_some_and(|it| it.has_unacknowledged(|event| matches!(event, Event::Runtime(_))))
    {
        pause(&mut program)?;
    }
    program.write_all(&[0; 8])?;
    loop {
        let report = gpu.machine().next_event();
        match report {
            Some(Report::ModulesLoaded(images)) => {
                images.iter().try_for_each(|image| load(&mut program, runtime.pid, image))?;
                let mut machine = gpu.machine();
                // The machine lets a load go only as it resumes.
                machine
                    .acknowledge_modules()
                    .and_then(|()| machine.resume(Resume::All))
                    .and_then(|()| machine.halt())
                    .unwrap();
            }
            Some(Report::ModuleUnloaded(id)) => change(&mut program, &[], |_| drop(CARD.lock().loaded.remove(&id.0)))?,
            Some(_) => {}
            None => pause(&mut program)?,
        }
    }
}

fn load(program: &mut UnixStream, pid: u32, image: &Image) -> io::Result<()> {
    let ImageData::Elf(file) = &image.data else { return Ok(()) };
    let executable = std::fs::read_link(format!("/proc/{pid}/exe"))?;
    let whole = std::fs::read(&executable)?;
    let offset = (0..whole.len()).step_by(8).find(|&offset| whole[offset..].starts_with(file));
    let escape = |byte: &u8| {
        if byte.is_ascii_alphanumeric() || *byte == b'/' { char::from(*byte).into() } else { format!("%{byte:02X}") }
    };
    let escaped: String = executable.as_os_str().as_encoded_bytes().iter().map(escape).collect();
    change(program, file, |copy| {
        let uri = match offset.filter(|_| !SETTINGS.loads_from_memory) {
            Some(offset) => format!("file://{escaped}#offset={offset}&size={}", file.len()),
            None => format!("memory://{pid}#offset={copy:#x}&size={}", file.len()),
        };
        CARD.lock().loaded.insert(image.id.0, CodeObject { uri, bias: image.base });
    })
}

/// `edit` gets the address of the program's copy of the file.
fn change(program: &mut UnixStream, file: &[u8], edit: impl FnOnce(u64)) -> io::Result<()> {
    program.write_all(&[&(file.len() as u64).to_le_bytes(), file].concat())?;
    edit(receive(program)?);
    program.write_all(&[0; 8])?;
    receive(program)?;
    let mut card = CARD.lock();
    let is_known = card.tables.code_objects == card.loaded;
    match card.debugger().filter(|client| client.has_host_breakpoint) {
        Some(_) if !is_known => complain("the loader passed its breakpoint unreported"),
        Some(client)
            if client.has_unacknowledged(|event| matches!(event, Event::CodeObjects | Event::BreakpointResume)) =>
        {
            complain("the loader went on before its events were acknowledged");
        }
        _ => {}
    }
    Ok(())
}
