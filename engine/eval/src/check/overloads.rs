//! Finds the functions that a call may mean, and chooses among them as C++ does, but for user-defined conversions.

use lanescope_symbols::{Callee, Qualifier, Type, TypeKind};
use lanescope_target::Space;

use super::Checker;
use super::operators::decay;
use crate::error::{Result, refuse};
use crate::node::Node;
use crate::scalar::Scalar;
use crate::types::{Class, base_offset, classes_of, defined, is_reference, record_of, same_type};

const MAX_LISTED: usize = 4;

#[derive(Clone)]
pub struct Candidate {
    /// A pointer to the code.
    pub function: Node,
    /// The pointer leads to a resolver, which returns the code's address.
    pub indirect: bool,
    /// `None` without debug info.
    pub signature: Option<Signature>,
    /// The object, for a method.
    pub this: Option<Node>,
}

#[derive(Clone)]
pub struct Signature {
    pub result: Type,
    /// Without `this`.
    pub parameters: Vec<Type>,
    pub variadic: bool,
    pub is_const: bool,
}

impl Signature {
    pub fn of(function: &Type, has_this: bool) -> Option<Self> {
        let TypeKind::Function { result, parameters, variadic } = function.strip().kind() else { return None };
        let (this, rest) = parameters.split_at_checked(has_this.into())?;
        let is_const = this.iter().any(|this| matches!(Class::of(this), Class::Pointer(to) if is_const(&to.target)));
        Some(Self { result: result.clone(), parameters: rest.to_vec(), variadic: *variadic, is_const })
    }

    fn spelling(&self) -> String {
        let names = self.parameters.iter().map(Type::name).chain(self.variadic.then_some("..."));
        format!("({}){}", names.collect::<Vec<_>>().join(", "), if self.is_const { " const" } else { "" })
    }
}

fn is_const(ty: &Type) -> bool {
    let layers = std::iter::successors(Some(ty), |ty| match ty.kind() {
        TypeKind::Typedef(inner) | TypeKind::Qualified { inner, .. } => Some(inner),
        _ => None,
    });
    layers.take(16).any(|ty| matches!(ty.kind(), TypeKind::Qualified { qualifier: Qualifier::Const, .. }))
}

pub fn address(value: u64) -> Node {
    Node::bytes(Type::void().pointer(Space::Generic), value.to_le_bytes())
}

impl Checker<'_> {
    /// From the first module that has any. On a GPU, code cannot call another module's.
    fn callees(&self, name: &str) -> Vec<Callee> {
        let found = self.site.search(|module| {
            // The dynamic linker has private copies of some of the C library's functions.
            let reachable = module.contains(self.site.pc) || !self.site.on_gpu && !module.name().contains("ld-linux");
            Some(module.functions(name, Some(self.site.pc))).filter(|found| reachable && !found.is_empty())
        });
        found.unwrap_or_default()
    }

    pub(super) fn free_functions(&self, name: &str) -> Vec<Candidate> {
        let callees = self.callees(name).into_iter().filter(|callee| !callee.has_this);
        callees.map(|callee| candidate(&callee, None)).collect()
    }

    /// Those of the most derived class that has the name. `Base::name` starts at that base, and is not virtual.
    pub(super) fn methods(&self, object: &Node, name: &str) -> Vec<Candidate> {
        let (from, name) = name.rsplit_once("::").map_or((None, name), |(class, name)| (Some(class), name));
        let wanted = |class: &Type| from.is_none_or(|from| crate::types::ends_in_name(class.strip().name(), from));
        for (class, path) in classes_of(&object.ty).into_iter().filter(|(class, _)| wanted(class)) {
            let this = Node::new(class.clone(), self.follow(object.clone(), &path).op);
            let declared = record_of(&class).into_iter().flat_map(|record| &record.virtual_methods);
            let dispatched = declared.filter(|method| from.is_none() && *method.name == *name).map(|method| {
                let pointer = Type::void().pointer(Space::Generic);
                let table = this.clone().part(0, pointer.pointer(Space::Generic));
                let slot = Node::new(pointer.clone(), crate::node::Op::Deref(table.into()));
                let (function, signature) =
                    (slot.part(method.slot.wrapping_mul(8), pointer), Signature::of(&method.ty, true));
                Candidate { function, indirect: false, signature, this: Some(this.clone()) }
            });
            let mut found: Vec<Candidate> = dispatched.collect();
            for callee in self.callees(&format!("{}::{name}", class.strip().name())) {
                let new = candidate(&callee, callee.has_this.then(|| this.clone()));
                let spelling = |candidate: &Candidate| candidate.signature.as_ref().map(Signature::spelling);
                if new.signature.is_some() && found.iter().all(|known| spelling(known) != spelling(&new)) {
                    found.push(new);
                }
            }
            if !found.is_empty() {
                return found;
            }
        }
        Vec::new()
    }

    /// The candidate that is no worse than any other in any argument.
    pub(super) fn choose(&self, name: &str, mut candidates: Vec<Candidate>, arguments: &[Node]) -> Result<Candidate> {
        if candidates.iter().any(|candidate| candidate.signature.is_some()) {
            candidates.retain(|candidate| candidate.signature.is_some());
        }
        let costs: Vec<Option<Vec<u8>>> = candidates.iter().map(|candidate| self.costs(candidate, arguments)).collect();
        let is_best = |own: &Vec<u8>| costs.iter().flatten().all(|other| own.iter().zip(other).all(|(a, b)| a <= b));
        let mut best: Vec<usize> =
            (0..costs.len()).filter(|index| costs[*index].as_ref().is_some_and(is_best)).collect();
        // Of a method and its `const` twin, the twin is the one that cannot change the object.
        let is_const = |index: &usize| candidates[*index].signature.as_ref().is_some_and(|found| found.is_const);
        if best.iter().any(is_const) {
            best.retain(is_const);
        }
        if let [only] = best[..] {
            return Ok(candidates.swap_remove(only));
        }
        let signatures = candidates.iter().filter_map(|candidate| candidate.signature.as_ref());
        let listed = signatures.take(MAX_LISTED).map(Signature::spelling).collect::<Vec<_>>().join(" or ");
        let given = arguments.iter().map(|argument| argument.ty.name()).collect::<Vec<_>>().join(", ");
        match costs.iter().flatten().next() {
            _ if listed.is_empty() => refuse!("`{name}` is overloaded and has no debug info, so it cannot be called"),
            None => refuse!("`{name}` takes {listed}, not ({given})"),
            Some(_) => refuse!("`{name}({given})` is ambiguous between {listed}; cast an argument"),
        }
    }

    fn costs(&self, candidate: &Candidate, arguments: &[Node]) -> Option<Vec<u8>> {
        let Some(Signature { parameters, variadic, .. }) = &candidate.signature else { return Some(Vec::new()) };
        (arguments.len() == parameters.len() || *variadic && arguments.len() > parameters.len()).then_some(())?;
        let cost =
            |(index, argument)| parameters.get(index).map_or(Some(u8::MAX), |parameter| self.cost(parameter, argument));
        arguments.iter().enumerate().map(cost).collect()
    }

    /// 0 is an exact match, 1 adds `const`, 2 is a promotion and 3 a conversion.
    fn cost(&self, parameter: &Type, argument: &Node) -> Option<u8> {
        if let (true, Class::Pointer(reference)) = (is_reference(parameter), Class::of(parameter)) {
            let target = defined(&reference.target, self.site.modules);
            let is_rvalue = matches!(parameter.strip().kind(), TypeKind::Reference { rvalue: true, .. });
            let cost = self.cost(&target, argument)?;
            let binds_directly = argument.is_object() && (cost == 0 || record_of(&target).is_some());
            let fits = if is_rvalue { !binds_directly } else { is_const(&target) || binds_directly };
            return fits.then_some(cost.max(is_const(&target).into()));
        }
        let parameter = &defined(parameter, self.site.modules);
        if same_type(parameter, &argument.ty) {
            return Some(0);
        }
        if record_of(parameter).is_some() {
            return base_offset(&argument.ty, parameter).map(|_| 3);
        }
        let is_enum = |ty: &Type| matches!(ty.strip().kind(), TypeKind::Enum(_));
        let argument = decay(argument.clone());
        match (Class::of(parameter), argument.class()) {
            (Class::Number(to), Class::Number(from)) => Some(match (is_enum(parameter), is_enum(&argument.ty)) {
                (true, _) => 4,
                (_, false) if to == from => 1,
                _ if to == from.promoted() || (from, to) == (Scalar::Float, Scalar::Double) => 2,
                (_, true) if to == Scalar::INT => 2,
                _ => 3,
            }),
            (Class::Number(Scalar::Bool), Class::Pointer(_)) => Some(4),
            (Class::Pointer(to), Class::Pointer(from)) if same_type(&to.target, &from.target) => {
                Some((is_const(&to.target) != is_const(&from.target)).into())
            }
            (Class::Pointer(to), Class::Pointer(from)) => {
                let is_vague = |target: &Type| target.size().is_none();
                let (from, to) = (defined(&from.target, self.site.modules), defined(&to.target, self.site.modules));
                (is_vague(&to) || is_vague(&from) || base_offset(&from, &to).is_some()).then_some(3)
            }
            (Class::Pointer(_), _) => argument.constant().filter(|number| !number.is_true()).map(|_| 3),
            (Class::Vector(to), Class::Vector(from)) => {
                ((to.scalar, to.count) == (from.scalar, from.count)).then_some(1)
            }
            _ => None,
        }
    }
}

fn candidate(callee: &Callee, this: Option<Node>) -> Candidate {
    let signature = callee.ty.as_ref().filter(|_| !callee.indirect).and_then(|ty| Signature::of(ty, callee.has_this));
    // An assembler describes a function with no parameters and a result of no type.
    let is_blank = |result: &Type| matches!(result.kind(), TypeKind::Void) && result.name() != "void";
    let signature = signature.filter(|found| !is_blank(&found.result));
    Candidate { function: address(callee.entry.0), indirect: callee.indirect, signature, this }
}
