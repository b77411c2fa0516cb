//! C++ names: demangling them, taking them apart, and matching what a user types.

use std::sync::Arc;

use cpp_demangle::{DemangleOptions, Symbol};

pub(crate) const ANONYMOUS_NAMESPACE: &str = "(anonymous namespace)";
pub(crate) const CLOSURE: &str = "{lambda}";

/// Clang 21 moves a kernel's body into a function with this prefix, and leaves a wrapper under the kernel's name.
pub(crate) const KERNEL_BODY_PREFIX: &str = "__clang_ocl_kern_imp_";

const READABLE_LENGTH: usize = 120;

/// Namespaces that source code does not spell out.
const UNSPOKEN: [&str; 5] = [ANONYMOUS_NAMESPACE, "__cxx11", "__1", "_V1", "_V2"];

/// The operators that could be taken for brackets, each before its own prefixes.
const BRACKET_OPERATORS: [&str; 13] = ["()", "[]", "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "<", ">"];

/// The name to show for a symbol: qualified, and without parameters.
pub(crate) fn readable(symbol: &str) -> String {
    // ptxas names a kernel's private copy of a function `$kernel$function`.
    let symbol = symbol.strip_prefix('$').and_then(|rest| rest.split_once('$')).map_or(symbol, |(_, own)| own);
    let (symbol, version) = symbol.split_at(symbol.find('@').unwrap_or(symbol.len()));
    let name = demangle(symbol).unwrap_or_else(|| symbol.trim_start_matches(KERNEL_BODY_PREFIX).to_owned());
    if version == "@plt" { name + version } else { name }
}

pub(crate) fn demangle(symbol: &str) -> Option<String> {
    let options = DemangleOptions::new().no_params().no_return_type().hide_expression_literal_types();
    let symbol = Symbol::new(Some(symbol).filter(|symbol| symbol.starts_with("_Z"))?).ok()?;
    let text = symbol.demangle_with_options(&options).ok()?;
    let braced = || text.strip_prefix("{vtable(")?.strip_suffix(")}");
    if let Some(class) = text.strip_prefix("vtable for ").or_else(braced) {
        return Some(format!("vtable for {class}"));
    }
    // A SYCL kernel takes the name of its class's type info, and nvcc wraps static functions in a namespace.
    let parts = components(text.trim_start_matches("typeinfo name for "));
    let parts = parts.into_iter().filter(|part| !part.starts_with("_INTERNAL_"));
    Some(parts.map(without_parameters).collect::<Vec<_>>().join("::"))
}

/// The length of the `operator<` or the like that `text` starts with.
fn operator_length(text: &str) -> Option<usize> {
    let symbol = text.strip_prefix("operator")?;
    BRACKET_OPERATORS.iter().find(|known| symbol.starts_with(**known)).map(|known| "operator".len() + known.len())
}

/// The offsets of the characters outside all brackets, and of the outermost opening brackets.
fn outermost(text: &str) -> impl Iterator<Item = (usize, char)> {
    let (mut depth, mut resume) = (0_usize, 0);
    text.char_indices().filter(move |&(at, character)| {
        if let Some(length) = operator_length(&text[at..]) {
            resume = at + length;
        }
        let outside = depth == 0;
        match character {
            _ if at < resume => return false,
            '<' | '(' | '{' | '[' => depth += 1,
            '>' | ')' | '}' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        outside
    })
}

pub(crate) fn components(name: &str) -> Vec<&str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for (at, _) in outermost(name) {
        if at >= start && name[at..].starts_with("::") {
            parts.push(name[start..at].trim());
            start = at + 2;
        }
    }
    parts.push(name[start..].trim());
    parts
}

/// Also drops a method's qualifiers and ABI tags.
fn without_parameters(component: &str) -> String {
    if component.starts_with("{lambda") || component.starts_with("$_") {
        return CLOSURE.to_owned();
    }
    if component.starts_with("~{lambda") || component.starts_with("~$_") || component == "~" {
        return format!("~{CLOSURE}");
    }
    let end = outermost(component).find(|&(at, character)| at > 0 && character == '(');
    let mut name = component[..end.map_or(component.len(), |(at, _)| at)].trim_end();
    while let Some(rest) = [" const", " volatile", " &&", " &"].iter().find_map(|word| name.strip_suffix(word)) {
        name = rest;
    }
    let mut name = name.to_owned();
    while let Some((before, after)) = name.split_once("[abi:") {
        name = before.to_owned() + after.split_once(']').map_or("", |(_, rest)| rest);
    }
    name
}

/// Leaves out template arguments, innermost first, until a name is short enough to read.
pub(crate) fn shorten(name: &Arc<str>) -> Arc<str> {
    if name.len() <= READABLE_LENGTH {
        return name.clone();
    }
    let shortened = |kept_depth| {
        let (mut text, mut depth, mut resume) = (String::new(), 0_usize, 0);
        for (at, character) in name.char_indices() {
            resume = resume.max(operator_length(&name[at..]).map_or(0, |length| at + length));
            depth = depth.saturating_sub(usize::from(character == '>' && at >= resume));
            text.extend((depth <= kept_depth).then_some(character));
            if character == '<' && at >= resume {
                text += if depth == kept_depth { "..." } else { "" };
                depth += 1;
            }
        }
        text
    };
    [2, 1].map(shortened).into_iter().find(|text| text.len() <= READABLE_LENGTH).unwrap_or_else(|| shortened(0)).into()
}

/// One component without its template arguments.
pub(crate) fn stem(component: &str) -> &str {
    let from = operator_length(component).unwrap_or(0);
    component[from..].find('<').map_or(component, |at| component[..from + at].trim_end())
}

/// The last component without template arguments or parameters: what debug info is searched for.
pub(crate) fn identifier(name: &str) -> String {
    stem(&without_parameters(components(name).last().unwrap_or(&name))).to_owned()
}

/// The components that source code would spell out.
pub(crate) fn spoken(name: &str) -> Vec<&str> {
    components(name).into_iter().filter(|part| !part.is_empty() && !UNSPOKEN.contains(part)).collect()
}

pub(crate) fn same_components(left: &[&str], right: &[&str]) -> bool {
    left.len() == right.len() && left.iter().zip(right).all(|(left, right)| same_text(left, right))
}

fn same_text(left: &str, right: &str) -> bool {
    left.bytes().filter(|&byte| byte != b' ').eq(right.bytes().filter(|&byte| byte != b' '))
        || left.contains('<') && stem(left) == stem(right) && plain_arguments(left) == plain_arguments(right)
}

/// Evens out how compilers, demanglers and users spell template arguments: `long unsigned int` and `unsigned long`,
/// `const char` and `char const`, `3` and `3UL`.
fn plain_arguments(component: &str) -> Vec<Vec<&str>> {
    let is_punctuation = |character: char| !character.is_alphanumeric() && !"_ :".contains(character);
    let phrases = component.split_inclusive(is_punctuation).map(|phrase| {
        let (text, mark) = phrase.split_at(phrase.trim_end_matches(is_punctuation).len());
        let is_number = |word: &str| word.starts_with(|first: char| first.is_ascii_digit());
        let words = text.split([' ', ':']).filter(|word| !word.is_empty() && !UNSPOKEN.contains(word));
        let mut words: Vec<&str> = words
            .map(|word| if is_number(word) { word.trim_end_matches(['u', 'U', 'l', 'L']) } else { word })
            .collect();
        if words.iter().any(|word| ["long", "short", "unsigned"].contains(word)) {
            words.retain(|word| *word != "int");
        }
        words.sort_by_key(|word| ["const", "unsigned"].iter().position(|loose| loose == word));
        words.push(mark);
        words
    });
    phrases.collect()
}

/// Whether a user who types `query` means the function `name`. Outer scopes and template arguments may be left out.
pub(crate) fn means_function(query: &str, name: &str) -> bool {
    let (wanted, parts) = (spoken(query), spoken(name));
    let fits = if query.starts_with("::") { wanted.len() == parts.len() } else { wanted.len() <= parts.len() };
    let mut pairs = wanted.iter().rev().map(|part| without_parameters(part)).zip(parts.iter().rev());
    fits && !wanted.is_empty() && pairs.all(|(wanted, part)| same_text(&wanted, part) || wanted == stem(part))
}

/// The compiler gives the code that copies and destroys a lambda the line on which the lambda starts.
pub(crate) fn is_closure_upkeep(function: &str) -> bool {
    matches!(components(function)[..], [.., CLOSURE, last] if last.trim_start_matches('~') == CLOSURE || last.contains("<lambda"))
}

pub(crate) fn is_thunk(symbol: &str) -> bool {
    ["_ZTh", "_ZTv", "_ZTc"].iter().any(|prefix| symbol.starts_with(prefix))
}

/// Whether this is how a compiler names the type of a lambda, if it names it at all.
pub(crate) fn names_a_closure(name: &str) -> bool {
    name.starts_with("<lambda") || name.starts_with("_Z") && (name.contains("Ul") || name.contains("$_"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_read_as_qualified_names() {
        for (symbol, name) in [
            ("_ZNK6shapes6Square4areaEv", "shapes::Square::area"),
            ("_Z6largerIiET_S0_S0_", "larger<int>"),
            ("_ZZ4mainENKUliE_clEi", "main::{lambda}::operator()"),
            ("_ZZ4mainENK3$_0clEi", "main::{lambda}::operator()"),
            ("_ZN12_GLOBAL__N_11fEv", "(anonymous namespace)::f"),
            ("_Z4nameB5cxx11v", "name"),
            ("_ZN1AlsEi", "A::operator<<"),
            ("_ZTS4AxpyIiE", "Axpy<int>"),
            ("$_Z7scatterPiPKii$_Z5storePixi", "store"),
            ("_Z1fv@plt", "f@plt"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
        ] {
            assert_eq!(readable(symbol), name);
        }
    }

    #[test]
    fn a_long_name_loses_its_inner_template_arguments_first() {
        let long = "x".repeat(READABLE_LENGTH);
        assert_eq!(&*shorten(&format!("a<b<{long}>, int>::operator<<").into()), "a<b<...>, int>::operator<<");
        assert_eq!(&*shorten(&format!("a<{long}>::operator->").into()), "a<...>::operator->");
    }

    #[test]
    fn a_query_may_leave_out_scopes_and_template_arguments() {
        let name = "sycl::_V1::Axpy<std::pair<int, int> >::operator()";
        for query in ["operator()", "Axpy::operator()", "::sycl::Axpy<std::pair<int,int>>::operator()(int)"] {
            assert!(means_function(query, name), "{query}");
        }
        for query in ["Axpy", "::operator()", "Axpy<int>::operator()", "xpy::operator()", "", "::"] {
            assert!(!means_function(query, name), "{query}");
        }
        assert!(means_function("f<unsigned long, const char *, 3>", "f<long unsigned int, char const*, 3UL>"));
        assert!(!means_function("f<long>", "f<long long int>"));
        assert_eq!(identifier("a::operator<< <int>"), "operator<<");
    }
}
