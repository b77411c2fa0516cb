//! A function that the debugger calls. It is decoded afresh, above everything that the stopped kernel uses.

use std::sync::Arc;

use lanescope_target::{Call, Error, Passing, Result};

use super::code::Code;
use super::decode;
use super::program::Symbol;
use crate::columns::Col;
use crate::isa::{Callee, Kernel};
use crate::memory::{self, Field, Variable, word_from};

const MAX_ARGUMENT_SIZE: usize = 1 << 16;

impl Code {
    pub(super) fn decode_callee(&self, call: &Call) -> Result<Callee> {
        let symbol = self.linked.modules.iter().enumerate().find_map(|(index, module)| {
            let offset = module.relative(call.function.0)? as usize;
            module
                .functions
                .iter()
                .find(|(_, bytes)| bytes.contains(&offset))
                .map(|(&id, _)| Symbol { module: index, id })
        });
        let symbol = symbol.ok_or_else(|| Error::Failed("that function is not in this kernel's program".into()))?;
        let mut code = decode::function(&self.linked, symbol, self.layout.clone())
            .map_err(|error| Error::Failed(error.to_string()))?;

        let (function, mut words, mut arguments) = (code.functions[0].clone(), Vec::new(), Vec::new());
        let mut result: Vec<_> =
            code.result.iter().flat_map(|(slot, ty)| slot.iter().zip(ty.fields().iter().copied())).collect();
        let result_size = match call.result {
            Passing::Registers { size, .. } | Passing::Memory { size, .. } | Passing::Gpu { size, .. } => {
                size.min(MAX_ARGUMENT_SIZE)
            }
            Passing::Temporary | Passing::Offset(_) => 0,
        };
        // A structure is returned through a hidden first parameter.
        if function.parameters.len() == call.arguments.len() + 1 {
            let (first, address) = code.add_variable(&vec![0; result_size], &mut words);
            result = (0..result_size.div_ceil(8) as u32)
                .map(|word| (first.plus(word), Field { offset: u64::from(word) * 8, size: 8 }))
                .collect();
            arguments.push(address);
        }
        for argument in call.arguments.iter().filter(|argument| argument.bytes.len() <= MAX_ARGUMENT_SIZE) {
            let is_temporary = argument.passing == Passing::Temporary;
            arguments.push(if is_temporary {
                code.add_variable(&argument.bytes, &mut words).1
            } else {
                argument.bytes.clone()
            });
        }
        if !function.parameters.iter().map(|formal| formal.ty.size).eq(arguments.iter().map(|bytes| bytes.len() as u64))
        {
            return Err(Error::Failed(
                "the compiler changed this function's parameters, so it cannot be called".into(),
            ));
        }
        words.extend(code.bind(&arguments));
        Ok(Callee { code: Arc::new(code), arguments: words, result, result_size })
    }

    /// Returns its first column and the bytes of its address.
    fn add_variable(&mut self, bytes: &[u8], words: &mut Vec<(Col, u64)>) -> (Col, Vec<u8>) {
        let (first, number) = (Col(self.layout.columns), self.layout.privates.len());
        self.layout.columns += bytes.len().div_ceil(8) as u32;
        self.layout.privates.push(Some(Variable { name: String::new(), size: bytes.len() as u64, at: first.0 }));
        words.extend((0..).map(|index| first.plus(index)).zip(bytes.chunks(8).map(word_from)));
        (first, memory::private_address(number).to_le_bytes().to_vec())
    }
}
