//! How gfortran describes polymorphic variables, extended types and components of deferred length.

use lanescope_symbols::Type;

use super::{Class, Field, fields, is_character, record_of};

/// The member that leads to the object of a `class(t)` variable, and the one that points to its type's table.
pub fn class_parts(ty: &Type) -> Option<[Field; 2]> {
    record_of(ty).filter(|record| record.members.first().is_some_and(|first| &*first.name == "_data"))?;
    let members = fields(ty);
    let table = record_of(ty)?.members.iter().find(|member| &*member.name == "_vptr")?;
    let data = members.into_iter().find(|field| &*field.name == "_data")?;
    let table = Field { ty: table.ty.clone(), path: vec![super::Step::Offset(table.offset)], ..data.clone() };
    Some([data, table])
}

/// The type that a table's symbol stands for: `__shapes_MOD___vtab_shapes_Square` for `shapes::square`.
pub fn type_of_table(symbol: &str) -> Option<String> {
    let name = symbol.split_once("__vtab_")?.1.split('.').next()?;
    let start = name.find(|character: char| character.is_ascii_uppercase()).filter(|start| *start > 1)?;
    Some(format!("{}::{}", &name[..start - 1], name[start..].to_ascii_lowercase()))
}

/// An extended type's first component has the name and the type of its parent.
pub fn parent(ty: &Type) -> Option<Field> {
    fields(ty).into_iter().next().filter(|first| first.ty.strip().name().rsplit("::").next() == Some(&*first.name))
}

/// For a `character(:)` component: the type of its characters, and the hidden component that holds its length.
pub fn deferred_length(field: &Field) -> Option<(Type, Field)> {
    let Class::Pointer(pointer) = Class::of(&field.ty) else { return None };
    let Class::Array { element, count: None } = Class::of(&pointer.target) else { return None };
    let name = is_character(&element).then(|| format!("_{}_length", field.name))?;
    Some((element, fields(&field.owner).into_iter().find(|length| *length.name == name)?))
}
