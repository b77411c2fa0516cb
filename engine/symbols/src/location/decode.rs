//! Decodes DWARF expressions. gimli cannot: its register numbers have 16 bits, and GPUs' have up to 64.

use gimli::{DwOp, EndianSlice, LittleEndian, Reader, constants as dw};
use lanescope_target::{Space, Unavailable};

use super::{Binary, Expression, Op, Part};
use crate::amd;

/// Introduces one of the operations that LLVM has added for AMD.
const LLVM_USER: DwOp = DwOp(0xe9);

/// Intel's operations. Since 2024 its compiler writes only the lane and the last.
const INTEL_REGS: DwOp = DwOp(0xeb);
const INTEL_PUSH_BIT_PIECE_STACK: DwOp = DwOp(0xec);
const INTEL_PUSH_SIMD_LANE: DwOp = DwOp(0xed);
const INTEL_PIECE_STACK: DwOp = DwOp(0xee);
const INTEL_BIT_PIECE_STACK: DwOp = DwOp(0xef);
const INTEL_REGVAL_BITS: DwOp = DwOp(0xfe);

/// The parts of a unit that an expression can refer to. Unwind rules have none.
pub(crate) trait Tables {
    fn address(&self, _index: u64) -> Option<u64> {
        None
    }

    fn constant(&self, index: u64) -> Option<u64> {
        self.address(index)
    }

    fn base_type(&self, _offset: u64) -> Option<BaseType> {
        None
    }
}

impl Tables for () {}

#[derive(Clone, Copy)]
pub(crate) enum BaseType {
    Integer { size: u8, signed: bool },
    Float { size: u8 },
}

pub(crate) fn decode(bytes: &[u8], tables: &dyn Tables) -> Expression {
    let mut decoder = Decoder { input: EndianSlice::new(bytes, LittleEndian), tables, part: PartBuilder::default() };
    let mut parts = Vec::new();
    while !decoder.input.is_empty() {
        decoder.part.starts.push((decoder.input.len(), decoder.part.ops.len()));
        match decoder.next() {
            Ok(None) => {}
            Ok(piece) => parts.push(std::mem::take(&mut decoder.part).finish(piece)),
            Err(_) => return Expression::new(vec![damaged()]),
        }
    }
    if parts.is_empty() {
        decoder.part.starts.push((0, decoder.part.ops.len()));
        parts.push(decoder.part.finish(None));
    }
    Expression::from_parts(parts)
}

fn damaged() -> Op {
    Op::Fail(Unavailable::other("its location is damaged"))
}

/// Positions count the bytes that are left.
#[derive(Default)]
struct PartBuilder {
    ops: Vec<Op>,
    /// The position and index of each operation.
    starts: Vec<(usize, usize)>,
    /// The index of each jump, and the position that it goes to.
    jumps: Vec<(usize, Option<usize>)>,
    /// The type of the top of the stack, once it has one. The machine computes with plain words only.
    typed: Option<BaseType>,
}

impl PartBuilder {
    fn finish(mut self, piece: Option<(u64, u64)>) -> Part {
        for (index, target) in self.jumps {
            let found = self.starts.binary_search_by(|(position, _)| target.cmp(&Some(*position)));
            match (&mut self.ops[index], found) {
                (Op::Jump(distance) | Op::JumpUnlessZero(distance), Ok(found)) => {
                    *distance = self.starts[found].1 as isize - index as isize - 1;
                }
                (op, _) => *op = damaged(),
            }
        }
        Part { ops: self.ops, piece }
    }
}

struct Decoder<'a> {
    input: EndianSlice<'a, LittleEndian>,
    tables: &'a dyn Tables,
    part: PartBuilder,
}

impl Decoder<'_> {
    /// Returns the size and offset of a piece that ends here.
    fn next(&mut self) -> gimli::Result<Option<(u64, u64)>> {
        let code = DwOp(self.input.read_u8()?);
        match code {
            dw::DW_OP_piece => return Ok(Some((self.input.read_uleb128()?.saturating_mul(8), 0))),
            dw::DW_OP_bit_piece => return Ok(Some((self.input.read_uleb128()?, self.input.read_uleb128()?))),
            INTEL_PIECE_STACK => return Ok(Some((self.pushed_size()?.saturating_mul(8), 0))),
            INTEL_BIT_PIECE_STACK => {
                let bits = self.pushed_size()?;
                self.part.ops.extend([Op::Constant(8), Op::Binary(Binary::Divide), Op::Offset]);
                return Ok(Some((bits, 0)));
            }
            // Intel's compiler writes it twice in a piece.
            dw::DW_OP_stack_value if self.part.ops.last() == Some(&Op::StackValue) && self.part.jumps.is_empty() => {}
            dw::DW_OP_nop | dw::DW_OP_GNU_uninit => return Ok(None),
            dw::DW_OP_stack_value => self.part.ops.push(Op::StackValue),
            dw::DW_OP_xderef if matches!(self.part.ops[..], [.., Op::Constant(_), Op::Swap]) => {
                self.drop_space_marker()
            }
            LLVM_USER => self.llvm_operation()?,
            dw::DW_OP_convert | dw::DW_OP_GNU_convert => self.convert()?,
            _ => {
                if self.part.typed.is_some() {
                    self.part.ops.push(Op::unsupported("typed arithmetic"));
                }
                let op = self.operation(code)?;
                self.part.ops.push(op);
            }
        }
        Ok(None)
    }

    /// Clang ends each location on an AMD GPU with a load from an address space, though none is meant.
    fn drop_space_marker(&mut self) {
        let ops = &mut self.part.ops;
        // Clang 15 marks shared variables with 2, and gives them no usable address.
        let is_shared = ops[ops.len() - 2] == Op::Constant(2);
        ops.truncate(ops.len() - 2);
        match ops[..] {
            [Op::FrameBase, ..] => {}
            [Op::Address(_)] if !is_shared => {}
            [Op::RegisterValue { register, .. }] if amd::is_stack_register(register) => {
                ops.push(Op::InSpace(Space::Private))
            }
            // In optimised code a register with this ending may hold the value or its address, and nothing says which.
            _ => ops.push(Op::Fail(Unavailable::OptimizedOut)),
        }
    }

    fn llvm_operation(&mut self) -> gimli::Result<()> {
        let ops = &mut self.part.ops;
        match self.input.read_uleb128()? {
            // A no-op, and the end of a list of pieces.
            1 | 10 => {}
            code @ (2 | 9) => {
                let space = if let Some(Op::Constant(space)) = ops.pop() { amd::in_space(space) } else { damaged() };
                if code == 9 {
                    ops.push(Op::RegisterValue {
                        register: self.input.read_uleb128()?,
                        offset: self.input.read_sleb128()?,
                    });
                }
                ops.push(space);
            }
            3 => ops.push(Op::Lane),
            4 => ops.push(Op::Offset),
            5 => ops.extend([Op::Constant(self.input.read_uleb128()?), Op::Offset]),
            8 => ops.push(Op::Fail(Unavailable::OptimizedOut)),
            code => {
                ops.push(Op::unsupported(format_args!("LLVM's operation {code}")));
                self.input.empty();
            }
        }
        Ok(())
    }

    /// Intel's older operations take a size from the stack, where its compiler has always just put a constant.
    fn pushed_size(&mut self) -> gimli::Result<u64> {
        match self.part.ops.pop() {
            Some(Op::Constant(size)) => Ok(size),
            _ => Err(gimli::Error::InvalidPiece),
        }
    }

    fn entry_value(&mut self) -> gimli::Result<Op> {
        // Looking at the bytes, and not decoding them, keeps damaged input from nesting.
        Ok(match *self.block()? {
            [code] if (dw::DW_OP_reg0.0..=dw::DW_OP_reg31.0).contains(&code) => {
                Op::EntryValue((code - dw::DW_OP_reg0.0).into())
            }
            [code, register @ ..0x80, ref ty @ ..]
                if [dw::DW_OP_regval_type.0, dw::DW_OP_GNU_regval_type.0].contains(&code) =>
            {
                let ty = gimli::EndianSlice::new(ty, gimli::LittleEndian).read_uleb128()?;
                self.part.typed = self.tables.base_type(ty);
                match self.part.typed {
                    Some(BaseType::Float { size: 1..=8 }) => Op::EntryValue(register.into()),
                    _ => Op::Fail(Unavailable::OptimizedOut),
                }
            }
            _ => Op::Fail(Unavailable::OptimizedOut),
        })
    }

    fn convert(&mut self) -> gimli::Result<()> {
        let offset = self.input.read_uleb128()?;
        let target = if offset == 0 { None } else { self.tables.base_type(offset) };
        self.part.ops.extend(match (self.part.typed, target) {
            (None | Some(BaseType::Integer { .. }), None) if offset == 0 => None,
            (None | Some(BaseType::Integer { .. }), Some(BaseType::Integer { size: size @ 1..=8, signed })) => {
                Some(Op::Convert { size, signed })
            }
            _ => Some(Op::unsupported("a floating-point or wide conversion")),
        });
        self.part.typed = target;
        Ok(())
    }

    /// Completes an operation that pushes a value of the type whose offset comes next.
    fn typed(&mut self, op: Op) -> gimli::Result<Op> {
        self.part.typed = self.tables.base_type(self.input.read_uleb128()?);
        Ok(match self.part.typed {
            Some(BaseType::Integer { size: size @ 1..=8, signed }) => self.then(op, Op::Convert { size, signed }),
            Some(BaseType::Float { size: 1..=8 }) => op,
            _ => Op::unsupported("a value wider than a word"),
        })
    }

    fn then(&mut self, first: Op, second: Op) -> Op {
        self.part.ops.push(first);
        second
    }

    fn plus(&mut self, offset: u64) -> Op {
        self.then(Op::Constant(offset), Op::Binary(Binary::Add))
    }

    fn jump(&mut self, op: Op) -> gimli::Result<Op> {
        let distance = isize::from(self.input.read_i16()?);
        self.part.jumps.push((self.part.ops.len(), self.input.len().checked_add_signed(-distance)));
        Ok(op)
    }

    fn block(&mut self) -> gimli::Result<&[u8]> {
        let length = self.input.read_uleb128()?;
        Ok(self.input.split(length as usize)?.slice())
    }

    fn operation(&mut self, code: DwOp) -> gimli::Result<Op> {
        let within = |first: DwOp| code.0.checked_sub(first.0).filter(|&index| index < 32).map(u64::from);
        let input = &mut self.input;
        Ok(match code {
            _ if let Some(value) = within(dw::DW_OP_lit0) => Op::Constant(value),
            _ if let Some(register) = within(dw::DW_OP_reg0) => Op::Register(register),
            _ if let Some(register) = within(dw::DW_OP_breg0) => {
                Op::RegisterValue { register, offset: input.read_sleb128()? }
            }
            _ if let Some(binary) = binary(code) => Op::Binary(binary),
            dw::DW_OP_regx => Op::Register(input.read_uleb128()?),
            dw::DW_OP_bregx => Op::RegisterValue { register: input.read_uleb128()?, offset: input.read_sleb128()? },
            dw::DW_OP_addr => Op::Address(input.read_u64()?),
            dw::DW_OP_addrx | dw::DW_OP_GNU_addr_index => {
                self.tables.address(input.read_uleb128()?).map_or_else(damaged, Op::Address)
            }
            dw::DW_OP_constx | dw::DW_OP_GNU_const_index => {
                self.tables.constant(input.read_uleb128()?).map_or_else(damaged, Op::Constant)
            }
            dw::DW_OP_const1u => Op::Constant(input.read_u8()?.into()),
            dw::DW_OP_const1s => Op::Constant(input.read_i8()? as u64),
            dw::DW_OP_const2u => Op::Constant(input.read_u16()?.into()),
            dw::DW_OP_const2s => Op::Constant(input.read_i16()? as u64),
            dw::DW_OP_const4u => Op::Constant(input.read_u32()?.into()),
            dw::DW_OP_const4s => Op::Constant(input.read_i32()? as u64),
            dw::DW_OP_const8u | dw::DW_OP_const8s => Op::Constant(input.read_u64()?),
            dw::DW_OP_constu => Op::Constant(input.read_uleb128()?),
            dw::DW_OP_consts => Op::Constant(input.read_sleb128()? as u64),
            dw::DW_OP_plus_uconst => input.read_uleb128().map(|offset| self.plus(offset))?,
            dw::DW_OP_fbreg => {
                self.part.ops.push(Op::FrameBase);
                input.read_sleb128().map(|offset| self.plus(offset as u64))?
            }
            dw::DW_OP_call_frame_cfa => Op::Cfa,
            dw::DW_OP_form_tls_address | dw::DW_OP_GNU_push_tls_address => Op::ThreadLocal,
            dw::DW_OP_deref => Op::Deref(8),
            dw::DW_OP_deref_size => Op::Deref(input.read_u8()?),
            dw::DW_OP_dup => Op::Pick(0),
            dw::DW_OP_over => Op::Pick(1),
            dw::DW_OP_pick => Op::Pick(input.read_u8()?),
            dw::DW_OP_drop => Op::Drop,
            dw::DW_OP_swap => Op::Swap,
            dw::DW_OP_rot => Op::Rotate,
            dw::DW_OP_abs => Op::Abs,
            dw::DW_OP_neg => Op::Negate,
            dw::DW_OP_not => Op::Not,
            dw::DW_OP_skip => self.jump(Op::Jump(0))?,
            dw::DW_OP_bra => self.jump(Op::JumpUnlessZero(0))?,
            dw::DW_OP_implicit_value => Op::Bytes(self.block()?.into()),
            dw::DW_OP_regval_type | dw::DW_OP_GNU_regval_type => {
                let register = input.read_uleb128()?;
                self.typed(Op::RegisterValue { register, offset: 0 })?
            }
            dw::DW_OP_const_type | dw::DW_OP_GNU_const_type => {
                self.part.typed = self.tables.base_type(input.read_uleb128()?);
                let size = self.input.read_u8()?;
                let bytes = self.input.split(size.into())?.slice();
                match self.part.typed {
                    Some(BaseType::Float { size: 1..=8 }) => {
                        Op::Constant(bytes.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)))
                    }
                    _ => Op::unsupported(code),
                }
            }
            dw::DW_OP_deref_type | dw::DW_OP_GNU_deref_type => {
                input.read_u8().and_then(|size| self.typed(Op::Deref(size)))?
            }
            INTEL_PUSH_SIMD_LANE => Op::Lane,
            INTEL_REGS => Op::NumberedRegister,
            INTEL_PUSH_BIT_PIECE_STACK => bits_of(self.pushed_size()?),
            INTEL_REGVAL_BITS => {
                self.part.ops.extend([Op::Swap, Op::NumberedRegister, Op::Swap]);
                bits_of(input.read_u8()?.into())
            }
            dw::DW_OP_push_object_address => Op::Object,
            dw::DW_OP_entry_value | dw::DW_OP_GNU_entry_value => self.entry_value()?,
            // These ask for an argument that was never passed, or point at what has no address.
            dw::DW_OP_GNU_parameter_ref => input.read_u32().map(|_| Op::Fail(Unavailable::OptimizedOut))?,
            dw::DW_OP_implicit_pointer | dw::DW_OP_GNU_implicit_pointer => {
                self.give_up(Op::Fail(Unavailable::OptimizedOut))
            }
            _ => self.give_up(Op::unsupported(code)),
        })
    }

    /// For an operation whose length is unknown.
    fn give_up(&mut self, op: Op) -> Op {
        self.input.empty();
        op
    }
}

fn bits_of(bits: u64) -> Op {
    match bits {
        8 | 16 | 32 | 64 => Op::BitsOf((bits / 8) as u8),
        _ => Op::unsupported(format_args!("{bits} bits of a register")),
    }
}

fn binary(code: DwOp) -> Option<Binary> {
    Some(match code {
        dw::DW_OP_plus => Binary::Add,
        dw::DW_OP_minus => Binary::Subtract,
        dw::DW_OP_mul => Binary::Multiply,
        dw::DW_OP_div => Binary::Divide,
        dw::DW_OP_mod => Binary::Modulo,
        dw::DW_OP_and => Binary::And,
        dw::DW_OP_or => Binary::Or,
        dw::DW_OP_xor => Binary::Xor,
        dw::DW_OP_shl => Binary::ShiftLeft,
        dw::DW_OP_shr => Binary::ShiftRight,
        dw::DW_OP_shra => Binary::ShiftRightSigned,
        dw::DW_OP_eq => Binary::Equal,
        dw::DW_OP_ne => Binary::NotEqual,
        dw::DW_OP_lt => Binary::Less,
        dw::DW_OP_le => Binary::LessOrEqual,
        dw::DW_OP_gt => Binary::Greater,
        dw::DW_OP_ge => Binary::GreaterOrEqual,
        _ => return None,
    })
}
