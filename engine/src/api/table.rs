//! What is known of the runtimes' functions, from `functions.txt`.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::ObjectKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    OpenCl,
    Cuda,
    CudaDriver,
    Hip,
    LevelZero,
}

/// Each with the start of its functions' names, and of its library's.
pub const RUNTIMES: [(Runtime, &str, &str); 5] = [
    (Runtime::OpenCl, "cl", "libOpenCL"),
    (Runtime::Cuda, "cuda", "libcudart"),
    (Runtime::CudaDriver, "cu", "libcuda.so"),
    (Runtime::Hip, "hip", "libamdhip64"),
    (Runtime::LevelZero, "ze", "libze_loader"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Pointer,
    Int,
    Unsigned,
    Size,
    Flags,
    Text,
    Sizes,
    Dim3,
    Out,
    Status,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Makes(ObjectKind),
    Retains,
    Releases,
    FreesLast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returns {
    Status,
    /// Null is a failure.
    Pointer,
    Nothing,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub runtime: Runtime,
    /// `None` if they are not known.
    pub parameters: Option<Vec<(&'static str, Kind)>>,
    pub effect: Option<Effect>,
    pub returns: Returns,
}

pub static KNOWN: LazyLock<HashMap<String, Function>> = LazyLock::new(|| {
    let lines = include_str!("functions.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let functions = lines.flat_map(|line| {
        let (name, rest) = line.split_once(' ').unwrap_or((line, ""));
        let names = name
            .strip_prefix("gpu")
            .map_or(vec![name.to_owned()], |name| vec![format!("cuda{name}"), format!("hip{name}")]);
        names.into_iter().filter_map(move |name| parse(name, rest))
    });
    functions.map(|function| (function.name.clone(), function)).collect()
});

impl Function {
    /// For a name that a runtime's library exports. All but OpenCL's return a status, with a few exceptions.
    pub fn by_convention(name: String) -> Option<Self> {
        let runtime = runtime_of(&name).filter(|runtime| *runtime != Runtime::OpenCl)?;
        let returns_other = ["ErrorString", "ErrorName", "ChannelDesc", "NameRef", "ApiName", "DeviceId"];
        let function = Self { name, runtime, parameters: None, effect: None, returns: Returns::Status };
        (!returns_other.iter().any(|part| function.name.contains(part))).then_some(function)
    }
}

fn runtime_of(name: &str) -> Option<Runtime> {
    let fits = |prefix| {
        name.trim_start_matches('_').strip_prefix(prefix).is_some_and(|rest: &str| rest.starts_with(char::is_uppercase))
    };
    RUNTIMES.iter().find(|(_, prefix, _)| fits(*prefix)).map(|(runtime, ..)| *runtime)
}

fn parse(name: String, words: &'static str) -> Option<Function> {
    let (mut effect, mut returns, mut parameters) = (None, Returns::Status, Vec::new());
    for word in words.split_whitespace() {
        match word {
            "++" => effect = Some(Effect::Retains),
            "--" => effect = Some(Effect::Releases),
            "-+" => effect = Some(Effect::FreesLast),
            "+queue" => effect = Some(Effect::Makes(ObjectKind::Queue)),
            "+program" => effect = Some(Effect::Makes(ObjectKind::Program)),
            "+kernel" => effect = Some(Effect::Makes(ObjectKind::Kernel)),
            "+buffer" => effect = Some(Effect::Makes(ObjectKind::Buffer)),
            "+memory" => effect = Some(Effect::Makes(ObjectKind::Memory)),
            "!pointer" => returns = Returns::Pointer,
            "!nothing" => returns = Returns::Nothing,
            _ => parameters.push(parameter(word)?),
        }
    }
    if parameters.iter().any(|(_, kind)| *kind == Kind::Status) {
        returns = Returns::Pointer;
    }
    Some(Function { runtime: runtime_of(&name)?, name, parameters: Some(parameters), effect, returns })
}

fn parameter(word: &'static str) -> Option<(&'static str, Kind)> {
    let (name, letter) = word.split_once(':').unwrap_or((word, ""));
    let kind = match letter {
        "" => Kind::Pointer,
        "i" => Kind::Int,
        "u" => Kind::Unsigned,
        "z" => Kind::Size,
        "x" => Kind::Flags,
        "s" => Kind::Text,
        "n" => Kind::Sizes,
        "d" => Kind::Dim3,
        "o" => Kind::Out,
        "e" => Kind::Status,
        _ => return None,
    };
    name.starts_with(char::is_alphabetic).then_some((name, kind))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_of_the_table_is_understood() {
        let lines = include_str!("functions.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        assert_eq!(KNOWN.len(), lines.map(|line| if line.starts_with("gpu") { 2 } else { 1 }).sum::<usize>());
        assert_eq!((KNOWN["cuInit"].runtime, KNOWN["cudaFree"].runtime), (Runtime::CudaDriver, Runtime::Cuda));
    }
}
