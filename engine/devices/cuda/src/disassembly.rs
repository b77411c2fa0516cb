//! Machine code as text, through the user's nvdisasm.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use lanescope_target::{Error, Instruction, Pc, Result};

use crate::cubin::Function;
use crate::sass::INSTRUCTION_SIZE;

const HINT: &str = "put nvdisasm, from the CUDA toolkit, on PATH to see instructions";

/// The instructions of `function` that start in `range`. `architecture` is spelled like `sm_90`.
pub fn disassemble(function: &Function, architecture: &str, range: Range<Pc>) -> Result<Vec<Instruction>> {
    if !range.start.0.is_multiple_of(INSTRUCTION_SIZE) {
        return Err(Error::NoInstruction(range.start));
    }
    let listing = function.listing.get_or_init(|| list(function, architecture));
    let instruction = |pc| {
        let bytes = function.bytes(pc, INSTRUCTION_SIZE)?;
        let hex = || bytes.iter().rev().map(|byte| format!("{byte:02x}")).collect::<String>();
        let text = match listing.as_ref().map(|listing| listing.get(&pc)) {
            Ok(Some(text)) => match (function.relocated.get(&pc), text.rfind("0x")) {
                (Some(symbol), Some(operand)) => format!("{}<{symbol}>", &text[..operand]),
                _ => text.clone(),
            },
            Ok(None) => format!("0x{}", hex()),
            Err(why) => format!("0x{} ({why})", hex()),
        };
        Some(Instruction { pc, bytes: bytes.to_vec(), text })
    };
    Ok((range.start.0..range.end.0).step_by(INSTRUCTION_SIZE as usize).map(Pc).map_while(instruction).collect())
}

/// nvdisasm rejects relocated images, so it gets the bare bytes. A framework's module holds megabytes of code, so it
/// gets one function at a time.
fn list(function: &Function, architecture: &str) -> Result<BTreeMap<Pc, String>, String> {
    let Range { start, end } = function.range;
    let failed = |error: std::io::Error| format!("cannot run nvdisasm: {error}");
    let mut file = tempfile::NamedTempFile::new().map_err(failed)?;
    file.write_all(function.bytes(start, end.0 - start.0).unwrap_or_default()).map_err(failed)?;
    // Code for sm_90a runs on a card that calls itself sm_90, and only the wider name decodes all of it.
    let target = architecture.replace("sm_", "SM") + if architecture == "sm_90" { "a" } else { "" };
    let run = |program: PathBuf| {
        let mut command = Command::new(program);
        command.args(["-b", &target, "-base", &start.to_string()]).arg(file.path()).stdin(Stdio::null()).output()
    };
    let toolkit = std::env::var_os("CUDA_HOME").map_or("/usr/local/cuda".into(), PathBuf::from);
    let output = run("nvdisasm".into()).or_else(|_| run(toolkit.join("bin/nvdisasm")));
    let output =
        output.map_err(|error| if error.kind() == ErrorKind::NotFound { HINT.into() } else { failed(error) })?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or("nvdisasm failed").trim().into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(parse_line).collect())
}

/// A line such as `/*7f10*/   MOV R4, R2 ;`.
fn parse_line(line: &str) -> Option<(Pc, String)> {
    let (address, text) = line.trim_start().strip_prefix("/*")?.split_once("*/")?;
    let text = text.split(';').next()?.split_whitespace().collect::<Vec<_>>().join(" ");
    Some((Pc(u64::from_str_radix(address, 16).ok()?), text))
}
