//! Writes a type the way that C declares it.

use lanescope_target::Space;

use super::{Qualifier, Type, TypeKind};

/// How many types one name may mention, since a damaged type can mention itself.
const MAX_PARTS: usize = 200;

/// The element of a Fortran string.
pub(crate) const CHARACTER: &str = "character";

pub(crate) fn spell(ty: &Type) -> String {
    Speller { parts_left: MAX_PARTS }.declare(ty, String::new())
}

struct Speller {
    parts_left: usize,
}

impl Speller {
    /// Wraps `ty` around a declarator, such as `*` or `(*)[3]`.
    fn declare(&mut self, ty: &Type, declarator: String) -> String {
        let Some(left) = self.parts_left.checked_sub(1) else { return join("...", &declarator) };
        self.parts_left = left;
        if let Some(name) = &ty.definition().name {
            return join(name, &declarator);
        }
        match ty.kind() {
            TypeKind::Pointer { target, space } => self.point(target, *space, format!("*{declarator}")),
            TypeKind::Reference { target, space, rvalue } => {
                self.point(target, *space, format!("{}{declarator}", if *rvalue { "&&" } else { "&" }))
            }
            TypeKind::MemberPointer { class, target } => {
                let class = self.declare(class, String::new());
                self.point(target, Space::Generic, format!("{class}::*{declarator}"))
            }
            TypeKind::Array { element, count } if element.definition().name.as_deref() == Some(CHARACTER) => join(
                &format!("{CHARACTER}(len={})", count.map_or(":".to_owned(), |count| count.to_string())),
                &declarator,
            ),
            TypeKind::Shaped(shaped) => self.declare(&shaped.element, join(&shaped.bounds(), &declarator)),
            TypeKind::Array { element, count } => {
                self.declare(element, format!("{declarator}[{}]", count.map(|n| n.to_string()).unwrap_or_default()))
            }
            TypeKind::Vector { element, count } => {
                let element = self.declare(element.strip(), String::new()).replace("unsigned ", "u");
                join(&format!("{element}{count}"), &declarator)
            }
            TypeKind::Qualified { qualifier, inner } => self.qualify(*qualifier, inner, declarator),
            TypeKind::Function { result, parameters, variadic } => {
                let shown = parameters.iter().take(self.parts_left);
                let mut list: Vec<String> = shown.map(|ty| self.declare(ty, String::new())).collect();
                list.extend(variadic.then(|| "...".to_owned()));
                self.declare(result, format!("{declarator}({})", list.join(", ")))
            }
            TypeKind::Typedef(inner) => self.declare(inner, declarator),
            _ => join("<unnamed>", &declarator),
        }
    }

    fn point(&mut self, target: &Type, space: Space, declarator: String) -> String {
        let binds_tighter = target.definition().name.is_none()
            && matches!(target.kind(), TypeKind::Array { .. } | TypeKind::Function { .. });
        let text = self.declare(target, if binds_tighter { format!("({declarator})") } else { declarator });
        match space {
            Space::Global => format!("global {text}"),
            Space::Shared => format!("local {text}"),
            Space::Constant => format!("constant {text}"),
            _ => text,
        }
    }

    fn qualify(&mut self, qualifier: Qualifier, inner: &Type, declarator: String) -> String {
        let word = match qualifier {
            Qualifier::Const => "const",
            Qualifier::Volatile => "volatile",
            Qualifier::Restrict => "restrict",
            Qualifier::Atomic => "_Atomic",
        };
        let unqualified = std::iter::successors(Some(inner), |ty| match ty.kind() {
            TypeKind::Qualified { inner, .. } => Some(inner),
            _ => None,
        });
        if unqualified.take(4).any(|ty| matches!(ty.kind(), TypeKind::Pointer { .. })) {
            return self.declare(inner, join(word, &declarator));
        }
        // Compilers may qualify both an array and its element.
        let text = self.declare(inner, declarator);
        if text.split(' ').next() == Some(word) { text } else { format!("{word} {text}") }
    }
}

fn join(base: &str, declarator: &str) -> String {
    let gap = if declarator.is_empty() || declarator.starts_with('[') { "" } else { " " };
    format!("{base}{gap}{declarator}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declarators_nest_as_in_c() {
        let int = Type::integer(4, true);
        let constant =
            |inner: &Type| Type::derived(TypeKind::Qualified { qualifier: Qualifier::Const, inner: inner.clone() });
        let function =
            Type::derived(TypeKind::Function { result: Type::void(), parameters: vec![int.clone()], variadic: true });
        assert_eq!(int.array(Some(3)).array(Some(2)).name(), "int[2][3]");
        assert_eq!(int.array(Some(3)).pointer(Space::Generic).name(), "int (*)[3]");
        assert_eq!(int.pointer(Space::Generic).array(None).name(), "int *[]");
        assert_eq!(constant(&constant(&int).pointer(Space::Global)).name(), "global const int *const");
        assert_eq!(function.pointer(Space::Generic).name(), "void (*)(int, ...)");
        assert_eq!(Type::integer(2, false).vector(3).name(), "ushort3");
    }
}
