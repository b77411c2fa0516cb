//! The commands that write files.

use lanescope_engine::eval::{ArrayData, ElementKind, Expression, Spread, parse};
use lanescope_engine::{FrameRef, Thread};

use super::{Call, Result, Server, file};
use crate::server::variables::spread_waves;

const MAX_GATHERED_BYTES: usize = 1 << 30;

pub fn save(server: &mut Server, call: &Call) -> Result<String> {
    let (text, name) = split_file(call.rest).ok_or_else(|| call.usage())?;
    let path = file::destination(server, name)?;
    let (inspector, at, expression) = (server.session.inspect()?, call.frame(server)?, parse(text)?);
    let is_cancelled = || server.progress.must_end();
    let array = match expression.spread() {
        Some((spread, inner)) => gather(server, at, spread, &inner)?,
        None => inspector.view(at.focus.thread)?.array(&inspector.evaluate(at, &expression)?, &is_cancelled)?,
    };
    let header =
        if path.extension().is_some_and(|extension| extension == "npy") { npy_header(&array) } else { Vec::new() };
    file::write(server, &path, |append| append(&header).and_then(|()| append(&array.bytes)))?;
    let count: u64 = array.shape.iter().product();
    Ok(format!("Saved {count} elements of {} bytes to {}.", array.element_size, path.display()))
}

pub fn dump(server: &mut Server, call: &Call) -> Result<String> {
    let name = Some(call.rest.trim_matches(['"', '\''])).filter(|name| !name.is_empty()).ok_or_else(|| call.usage())?;
    let path = file::destination(server, name)?;
    server.session.write_dump(&path)?;
    Ok(format!("Wrote {}. Open it with `attach` and `coreFile`.", path.display()))
}

/// The file is the last word, or what the last quotes hold.
fn split_file(text: &str) -> Option<(&str, &str)> {
    let quoted = ['"', '\''].into_iter().find_map(|quote| text.strip_suffix(quote)?.rsplit_once(quote));
    quoted
        .or_else(|| text.rsplit_once(char::is_whitespace))
        .filter(|(expression, file)| !expression.is_empty() && !file.is_empty())
}

/// The lanes make the first dimension. A file cannot say that a value is missing, so every lane must have one.
fn gather(server: &Server, at: FrameRef, spread: Spread, expression: &Expression) -> Result<ArrayData> {
    let inspector = server.session.inspect()?;
    let sweep = inspector.sweep(at, expression)?;
    let is_cancelled = || server.progress.must_end();
    let mut whole: Option<ArrayData> = None;
    for wave in spread_waves(inspector, at.focus.thread, spread)? {
        server.progress.check()?;
        let view = inspector.view(Thread::gpu(wave.id))?;
        for cell in sweep.over(Thread::gpu(wave.id))? {
            let item = cell.item.map(|item| item.global).unwrap_or_default();
            let part =
                cell.value.and_then(|value| view.array(&value, &is_cancelled).map_err(|error| error.to_string()));
            let part = part.map_err(|why| format!("nothing was saved, because of work-item {item}: {why}"))?;
            let whole = whole.get_or_insert_with(|| ArrayData {
                shape: [&[0], &*part.shape].concat(),
                bytes: Vec::new(),
                ..part
            });
            if (whole.kind, whole.element_size, &whole.shape[1..]) != (part.kind, part.element_size, &part.shape) {
                return Err(format!(
                    "nothing was saved, because the value has another type or size in work-item {item}"
                )
                .into());
            }
            whole.shape[0] += 1;
            whole.bytes.extend(part.bytes);
            if whole.bytes.len() > MAX_GATHERED_BYTES {
                return Err("this is more than the 1 GiB that can be saved at once".into());
            }
        }
    }
    Ok(whole.ok_or("there are no lanes to save")?)
}

/// Version 1.0 of NumPy's format.
fn npy_header(array: &ArrayData) -> Vec<u8> {
    let code = match array.kind {
        ElementKind::Bool => "|b",
        ElementKind::Signed if array.element_size <= 8 => "<i",
        ElementKind::Unsigned if array.element_size <= 8 => "<u",
        ElementKind::Float => "<f",
        ElementKind::Complex => "<c",
        _ => "|V",
    };
    let shape: String = array.shape.iter().map(|count| format!("{count},")).collect();
    let fields = format!("{{'descr': '{code}{}', 'fortran_order': False, 'shape': ({shape})}}", array.element_size);
    let width = (fields.len() + 11).next_multiple_of(64) - 11;
    let fields = format!("{fields:width$}\n");
    [b"\x93NUMPY\x01\x00".as_slice(), &(fields.len() as u16).to_le_bytes(), fields.as_bytes()].concat()
}
