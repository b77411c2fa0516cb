//! Instructions as LLVM's assembly language spells them.

use super::instruction::{Encoding, Instruction, Modifiers, Operand, Shuffle};
use super::opcodes::{Control, Cross, Effect, Shape, Transfer};
use super::value::Type;

impl Instruction {
    /// For an opcode that has no row, as much as is known about it.
    pub fn mnemonic(&self) -> String {
        let name = self.opcode.name;
        match self.encoding {
            Encoding::Other(kind) => format!("{kind} instruction"),
            encoding if name.is_empty() => format!("{encoding:?} instruction {}", self.literal).to_lowercase(),
            Encoding::Flat => format!("flat_{name}"),
            Encoding::Scratch => format!("scratch_{name}"),
            Encoding::Global => format!("global_{name}"),
            Encoding::Dual => name.replacen("v_", "v_dual_", 1),
            Encoding::Short | Encoding::Long => {
                let writes_exec = self.flag == Operand::EXEC && self.opcode.result == Type::None;
                name.replacen("cmp", if writes_exec { "cmpx" } else { "cmp" }, 1) + self.suffix()
            }
            _ => name.to_owned(),
        }
    }

    fn suffix(&self) -> &'static str {
        let has_one_encoding = self.opcode.code >= 512
            || matches!(self.opcode.shape, Shape::LiteralSecond | Shape::LiteralThird | Shape::ToScalar)
            || matches!(self.opcode.effect, Effect::Nothing | Effect::Cross(Cross::Swap));
        match (self.encoding, self.shuffle) {
            (Encoding::Short, Some(_)) => "_dpp",
            (_, Some(_)) => "_e64_dpp",
            _ if has_one_encoding => "",
            (Encoding::Short, None) => "_e32",
            _ => "_e64",
        }
    }

    pub fn text(&self) -> String {
        let (operands, options) = match (self.opcode.effect, self.encoding) {
            (Effect::Missing, _) => (Vec::new(), vec!["(not supported)".to_owned()]),
            (_, Encoding::Program) => (Vec::new(), self.hint().into_iter().collect()),
            (Effect::Transfer(transfer), _) => self.transfer(transfer),
            (Effect::Control(Control::Fence(_)), _) => (Vec::new(), self.policy("STORE")),
            _ => (self.operands(), self.options()),
        };
        let partner = self.partner.as_ref().map(|partner| format!(":: {}", partner.text()));
        let words = [self.mnemonic(), operands.join(", ")].into_iter().chain(options).chain(partner);
        words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
    }

    fn operands(&self) -> Vec<String> {
        let opcode = self.opcode;
        let mut operands = Vec::new();
        if opcode.result != Type::None {
            operands.push(register(self.destination, opcode.result.registers()) + self.half(3));
        }
        if opcode.sets_flag && matches!(self.encoding, Encoding::Short | Encoding::Long) && self.flag != Operand::EXEC {
            operands.push(register(self.flag, 1));
        }
        match (self.encoding, opcode.effect) {
            (Encoding::Immediate, _) | (_, Effect::Control(Control::Ask)) => {
                operands.push(format!("{:#x}", self.immediate as u16))
            }
            (Encoding::Shared, _) => operands.extend((0..opcode.sources.len()).map(|index| self.source(index))),
            _ => operands.extend((0..self.spelled.into()).map(|index| self.source(index))),
        }
        operands
    }

    fn half(&self, bit: usize) -> &'static str {
        if self.encoding == Encoding::Short && self.modifiers.high >> bit & 1 != 0 { ".h" } else { "" }
    }

    fn source(&self, index: usize) -> String {
        let (source, kind) = (self.sources[index], self.opcode.sources[index]);
        let text = match (source.integer(), source.real()) {
            (Some(integer), _) => integer.to_string(),
            (_, Some(real)) if kind.is_wide() => format!("{real:?}"),
            (_, Some(real)) => format!("{:?}", real as f32),
            _ if source == Operand::LITERAL && kind.is_narrow() && self.encoding != Encoding::Packed => {
                format!("{:#x}", self.literal as u16)
            }
            _ if source == Operand::LITERAL => format!("{:#x}", self.literal),
            _ => register(source, kind.registers()) + self.half(index),
        };
        let Modifiers { absolute, negate, upper_negate, .. } = self.modifiers;
        let (absolute, negate) = match (self.encoding, self.opcode.shape) {
            (Encoding::Packed, Shape::Plain | Shape::Dot) => (0, 0),
            (Encoding::Packed, _) => (upper_negate, negate),
            _ => (absolute, negate),
        };
        let is_constant = (Operand::ZERO..Operand::V0).contains(&source);
        match (absolute >> index & 1, negate >> index & 1) {
            (0, 0) => text,
            (0, _) if is_constant => format!("neg({text})"),
            (0, _) => format!("-{text}"),
            (_, 0) => format!("|{text}|"),
            _ => format!("-|{text}|"),
        }
    }

    fn options(&self) -> Vec<String> {
        let Modifiers { negate, high, upper_negate, upper_high, clamp, scale, .. } = self.modifiers;
        let (count, mut options) = (self.spelled, Vec::new());
        let mut list = |name: &str, mask: u8, usual: u8, count: u8| {
            if (mask ^ usual) & ((1 << count) - 1) != 0 {
                let bits: Vec<_> = (0..count).map(|index| (mask >> index & 1).to_string()).collect();
                options.push(format!("{name}:[{}]", bits.join(",")));
            }
        };
        match (self.encoding, self.opcode.effect) {
            (Encoding::Long, Effect::Cross(_)) => list("op_sel", high, 0, 2),
            (Encoding::Long, _) => list("op_sel", high & ((1 << count) - 1) | high >> 3 << count, 0, count + 1),
            (Encoding::Packed, _) => {
                let is_mixed = !matches!(self.opcode.shape, Shape::Plain | Shape::Dot);
                list("op_sel", high, 0, count);
                list("op_sel_hi", upper_high, if is_mixed { 0 } else { 7 }, count);
                list("neg_lo", negate, 0, if is_mixed { 0 } else { count });
                list("neg_hi", upper_negate, 0, if is_mixed { 0 } else { count });
            }
            (Encoding::Shared, _) => options.extend(offset("offset", self.immediate)),
            _ => {}
        }
        options.extend(clamp.then(|| "clamp".to_owned()));
        options.push(["", "mul:2", "mul:4", "div:2"][usize::from(scale)].to_owned());
        options.extend(self.shuffle.map(|shuffle| shuffle_text(shuffle, self.literal)));
        options
    }

    fn transfer(&self, transfer: Transfer) -> (Vec<String>, Vec<String>) {
        let [address, first, second, base] = self.sources;
        let is_shared = self.encoding == Encoding::Shared;
        let (size, results, data, stride, kind) = match transfer {
            Transfer::Load { size, stride, .. } => (size, 1 + u16::from(stride != 0), 0, stride, "LOAD"),
            Transfer::Store { size, stride, .. } => (size, 0, 1 + u16::from(stride != 0), stride, "STORE"),
            Transfer::Atomic(atomic) => {
                (atomic.size, (self.destination != Operand::NULL).into(), 1 + u16::from(atomic.compares), 0, "ATOMIC")
            }
        };
        let words = u16::from(size.div_ceil(4));
        let or_off =
            |operand, count| if operand == Operand::NULL { "off".to_owned() } else { register(operand, count) };
        let mut operands = Vec::from_iter((results > 0).then(|| register(self.destination, results * words)));
        if self.encoding == Encoding::ScalarMemory {
            let offset = format!("{}{:#x}", if self.immediate < 0 { "-" } else { "" }, self.immediate.abs());
            operands.push(register(address, 2));
            operands.push(if base == Operand::NULL {
                offset
            } else {
                format!("{} offset:{offset}", register(base, 1))
            });
            return (operands, Vec::new());
        }
        let is_whole = matches!(self.encoding, Encoding::Flat | Encoding::Global) && base == Operand::NULL;
        operands.push(or_off(address, 1 + u16::from(is_whole)));
        if is_shared {
            operands.extend([first, second].into_iter().take(data.into()).map(|data| register(data, words)));
        } else if data > 0 {
            operands.push(register(first, data * words));
        }
        match self.encoding {
            Encoding::Global => operands.push(or_off(base, 2)),
            Encoding::Scratch => operands.push(or_off(base, 1)),
            _ => {}
        }
        let offsets = if stride == 0 {
            [offset("offset", self.immediate), None]
        } else {
            [offset("offset0", self.immediate & 0xff), offset("offset1", self.immediate >> 8)]
        };
        (
            operands,
            offsets.into_iter().flatten().chain(if is_shared { Vec::new() } else { self.policy(kind) }).collect(),
        )
    }

    fn policy(&self, kind: &str) -> Vec<String> {
        let hints = match kind {
            "LOAD" => ["", "NT", "HT", "LU", "NT_RT", "RT_NT", "NT_HT", "RESERVED"],
            "STORE" => ["", "NT", "HT", "WB", "NT_RT", "RT_NT", "NT_HT", "NT_WB"],
            _ => ["", "RETURN", "NT", "NT_RETURN", "CASCADE_RT", "RESERVED", "CASCADE_NT", "RESERVED"],
        };
        let (hint, scope) = (hints[self.literal as usize >> 2], ["", "SE", "DEV", "SYS"][self.literal as usize & 3]);
        let hint = (!hint.is_empty()).then(|| format!("th:TH_{kind}_{hint}"));
        hint.into_iter().chain((!scope.is_empty()).then(|| format!("scope:SCOPE_{scope}"))).collect()
    }

    /// Waits and hints are shown as the numbers that they are.
    fn hint(&self) -> Option<String> {
        let value = self.immediate as u16;
        match (self.opcode.effect, self.opcode.name) {
            (Effect::Control(Control::Branch(_)), _) => Some(value.to_string()),
            (Effect::Control(Control::End), _) | (_, "s_wait_idle" | "s_wakeup" | "s_icache_inv") => None,
            (Effect::Control(Control::Fence(_)), _) => Some(format!("{value:#x}")),
            (Effect::Control(_), _) | (_, "s_nop" | "s_setprio") if value <= 64 => Some(value.to_string()),
            _ => Some(format!("{value:#x}")),
        }
    }
}

fn offset(name: &str, value: i32) -> Option<String> {
    (value != 0).then(|| format!("{name}:{value}"))
}

fn register(operand: Operand, count: u16) -> String {
    let (file, first) = match (operand.0, count) {
        (0..106, _) => ("s", operand.0),
        (108..124, _) => ("ttmp", operand.0 - 108),
        (256.., _) => ("v", operand.0 - 256),
        (106, 2) => return "vcc".to_owned(),
        (126, 2) => return "exec".to_owned(),
        (106 | 107, _) => return ["vcc_lo", "vcc_hi"][operand.index() - 106].to_owned(),
        (124..128, _) => return ["null", "m0", "exec_lo", "exec_hi"][operand.index() - 124].to_owned(),
        (235..239, _) => {
            return format!(
                "src_{}",
                ["shared_base", "shared_limit", "private_base", "private_limit"][operand.index() - 235]
            );
        }
        _ => return "src_scc".to_owned(),
    };
    if count == 1 { format!("{file}{first}") } else { format!("{file}[{first}:{}]", first + count - 1) }
}

fn shuffle_text(shuffle: Shuffle, word: u32) -> String {
    let list = |count: u32, width: u32| {
        let lanes: Vec<_> = (0..count).map(|index| (word >> (8 + index * width) & (count - 1)).to_string()).collect();
        lanes.join(",")
    };
    if let Shuffle::Eights { from_inactive } = shuffle {
        return format!("dpp8:[{}]{}", list(8, 3), if from_inactive { " fi:1" } else { "" });
    }
    let amount = word >> 8 & 15;
    let pattern = match word >> 12 & 0x1f {
        0..16 => format!("quad_perm:[{}]", list(4, 2)),
        0x14 => if amount == 0 { "row_mirror" } else { "row_half_mirror" }.to_owned(),
        kind => {
            let names = ["row_shl", "row_shr", "row_ror", "", "", "row_share", "row_xmask"];
            format!("{}:{amount}", names.get(kind as usize - 16).unwrap_or(&""))
        }
    };
    let flag = |bit: u32, text| if word >> bit & 1 != 0 { text } else { "" };
    let (rows, banks) = (word >> 28, word >> 24 & 15);
    format!("{pattern} row_mask:{rows:#x} bank_mask:{banks:#x}{}{}", flag(19, " bound_ctrl:1"), flag(18, " fi:1"))
}
