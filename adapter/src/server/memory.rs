//! Memory references, and the requests that read, write and disassemble.
//!
//! A host or code address is a plain number, as editors expect of instructions. An address in a GPU lane's view goes
//! on with the space, wave and lane, as in `0x10@private.7.3`.

use base64::prelude::{BASE64_STANDARD, Engine};
use lanescope_engine::target::{Address, Lane, Pc, Space, WaveId};
use lanescope_engine::{Focus, ListedInstruction, MemoryRef, Side, Thread};
use serde_json::{Value, json};

use super::{Reply, Result, Server};
use crate::config::shorten;
use crate::protocol::{DisassembleArguments, ReadMemoryArguments, WriteMemoryArguments, encode};

const MAX_READ_BYTES: i64 = 1 << 22;
const MAX_INSTRUCTIONS: i64 = 10_000;
const SPACES: [(Space, &str); 7] = [
    (Space::Generic, "generic"),
    (Space::Global, "global"),
    (Space::Shared, "shared"),
    (Space::Private, "private"),
    (Space::Constant, "constant"),
    (Space::Parameter, "parameter"),
    (Space::Code, "code"),
];

pub fn reference(focus: Focus, address: Address) -> String {
    match SPACES.iter().find(|(space, _)| *space == address.space).filter(|_| focus.thread.side == Side::Gpu) {
        Some((_, space)) => format!("{:#x}@{space}.{}.{}", address.offset, focus.thread.wave.0, focus.lane),
        None => format!("{:#x}", address.offset),
    }
}

pub fn parse_reference(text: &str, offset: Option<i64>) -> Result<MemoryRef> {
    let parse = || {
        let (number, lane) =
            text.trim().split_once('@').map_or((text.trim(), None), |(number, lane)| (number, Some(lane)));
        let start =
            number.strip_prefix("0x").map_or_else(|| number.parse(), |hex| u64::from_str_radix(hex, 16)).ok()?;
        let address = Address::generic(start.checked_add_signed(offset.unwrap_or(0))?);
        let Some(lane) = lane else { return Some(MemoryRef { through: None, address }) };
        let [space, wave, lane] = *lane.split('.').collect::<Vec<_>>() else { return None };
        let focus = Thread::gpu(WaveId(wave.parse().ok()?)).lane(Lane(lane.parse().ok().filter(|lane| *lane < 64)?));
        let space = SPACES.iter().find(|(_, name)| *name == space)?.0;
        Some(MemoryRef { through: Some(focus), address: Address { space, ..address } })
    };
    Ok(parse().ok_or_else(|| format!("`{}` is not an address, or its offset leads out of memory", shorten(text)))?)
}

impl Server {
    pub(super) fn read_memory(&self, arguments: ReadMemoryArguments) -> Reply {
        let memory = parse_reference(&arguments.memory_reference, arguments.offset)?;
        let size = arguments.count.clamp(0, MAX_READ_BYTES) as usize;
        let bytes = self.session.inspect()?.read_memory(memory, size)?;
        Ok(json!({
            "address": format!("{:#x}", memory.address.offset),
            "unreadableBytes": size - bytes.len(),
            "data": BASE64_STANDARD.encode(bytes),
        }))
    }

    pub(super) fn write_memory(&mut self, arguments: WriteMemoryArguments) -> Reply {
        let memory = parse_reference(&arguments.memory_reference, arguments.offset)?;
        let bytes =
            BASE64_STANDARD.decode(&arguments.data).map_err(|error| format!("`data` is not base64: {error}"))?;
        let count = bytes.len();
        self.session.write_memory(memory, bytes)?;
        self.invalidate(&["variables"]);
        Ok(json!({"bytesWritten": count}))
    }

    /// The answer has exactly as many instructions as were asked for, so placeholders stand where there are none.
    pub(super) fn disassemble(&self, arguments: DisassembleArguments) -> Reply {
        let pc = Pc(parse_reference(&arguments.memory_reference, arguments.offset)?.address.offset);
        let (first, count) = (arguments.instruction_offset.unwrap_or(0), arguments.instruction_count);
        if first.unsigned_abs().max(count.unsigned_abs()) > MAX_INSTRUCTIONS as u64 {
            return Err(format!("one request may reach {MAX_INSTRUCTIONS} instructions at most").into());
        }
        let (before, after) = ((-first).max(0) as usize, (first + count).max(0) as usize);
        let [earlier, later] = self.session.inspect()?.disassemble(pc, before, after)?;
        let start = earlier.first().map_or(pc, |listed| listed.instruction.pc).0;
        let end = later
            .last()
            .map_or(pc.0, |listed| listed.instruction.pc.0.saturating_add(listed.instruction.bytes.len() as u64));
        let placeholder = |address: u64| json!({"address": Pc(address).to_string(), "instruction": "??", "presentationHint": "invalid"});
        let at = |index: i64| match usize::try_from(index) {
            Ok(index) => match later.get(index) {
                Some(listed) => self.dap_instruction(listed),
                None => placeholder(end.saturating_add((index - later.len()) as u64)),
            },
            Err(_) => match earlier.len().checked_add_signed(index as isize) {
                Some(index) => self.dap_instruction(&earlier[index]),
                None => placeholder(start.saturating_sub(index.unsigned_abs() - earlier.len() as u64)),
            },
        };
        Ok(encode(json!({"instructions": (first..first + count).map(at).collect::<Vec<_>>()})))
    }

    fn dap_instruction(&self, ListedInstruction { instruction, symbol, point }: &ListedInstruction) -> Value {
        let bytes: Vec<_> = instruction.bytes.iter().take(16).map(|byte| format!("{byte:02x}")).collect();
        json!({
            "address": instruction.pc.to_string(),
            "instruction": instruction.text,
            "instructionBytes": bytes.join(" ") + if instruction.bytes.len() > bytes.len() { " ..." } else { "" },
            "symbol": symbol.as_deref(),
            "location": point.as_ref().map(|point| self.dap_source(&point.source)),
            "line": point.as_ref().map(|point| self.dap_line(point.line)),
        })
    }
}
