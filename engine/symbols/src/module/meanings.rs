//! The qualified names that a name can stand for in some function, by the rules of C++ and of Fortran.

use lanescope_target::Pc;

use super::Module;
use crate::debug_info::{Import, Imported};
use crate::{Language, names};

/// Namespaces can use one another in a circle.
const MAX_IMPORT_DEPTH: usize = 4;
const MAX_MEANINGS: usize = 1024;

/// The components of a qualified name.
type Path<'a> = [&'a str];

/// An [`Import`] with its names taken apart.
struct Link<'a> {
    scope: Option<Vec<&'a str>>,
    target: Vec<&'a str>,
    names: &'a Imported,
}

struct Search<'a> {
    imports: Vec<Link<'a>>,
    found: Vec<Vec<&'a str>>,
}

impl Module {
    /// The first answer for any of the names that `name` can stand for at `from`, nearest first.
    pub(super) fn in_nearest_scope<T>(
        &self,
        name: &str,
        from: Option<Pc>,
        mut find: impl FnMut(&Path) -> Option<T>,
    ) -> Option<T> {
        let place = from.and_then(|pc| Some((self.described_function(self.own(pc))?, self.own(pc))));
        let Some(((function, at), data)) = place.zip(self.data()) else { return find(&names::spoken(name)) };
        let (routine, imports) = (&function.scopes.routine_at(at).1.name, data.imports(&function, at));
        let is_relative = !name.starts_with("::");
        let (context, wanted) = (if is_relative { names::spoken(routine) } else { Vec::new() }, names::spoken(name));
        let mut search = Search::new(imports.iter().filter(|import| is_relative || import.scope.is_some()));
        search.outwards(&context, &wanted, function.language);
        search.found.iter().find_map(|whole| find(whole))
    }
}

impl<'a> Search<'a> {
    fn new(imports: impl Iterator<Item = &'a Import>) -> Self {
        let split = |import: &'a Import| Link {
            scope: import.scope.as_deref().map(names::spoken),
            target: names::spoken(&import.target),
            names: &import.names,
        };
        Self { imports: imports.map(split).collect(), found: Vec::new() }
    }

    fn outwards(&mut self, context: &Path<'a>, wanted: &Path<'a>, language: Language) {
        // C++ puts the names of a used namespace in the nearest one that holds both it and the user.
        let level = |Link { scope, target, names }: &Link| {
            let scope = scope.as_deref().unwrap_or(context);
            let shared = scope.iter().zip(target).take_while(|(ours, theirs)| ours == theirs).count();
            let is_in_place = language == Language::Fortran || matches!(names, Imported::One(_));
            context.starts_with(scope).then_some(if is_in_place { scope.len() } else { shared })
        };
        for depth in (0..=context.len()).rev() {
            self.add(&context[..depth], wanted, 1, 0);
            self.follow(wanted, 0, |link| level(link) == Some(depth));
        }
    }

    /// Adds `rest` in `scope`, and what imports make of it from its component `from` on.
    fn add(&mut self, scope: &Path<'a>, rest: &Path<'a>, from: usize, depth: usize) {
        let whole = [scope, rest].concat();
        if self.found.len() < MAX_MEANINGS && !self.found.contains(&whole) {
            self.found.push(whole.clone());
            for split in scope.len() + from..whole.len() {
                self.follow(&whole[split..], depth, |link| link.scope.as_deref() == Some(&whole[..split]));
            }
        }
    }

    fn follow(&mut self, rest: &Path<'a>, depth: usize, holds: impl Fn(&Link) -> bool) {
        let Some((first, after)) = rest.split_first().filter(|_| depth < MAX_IMPORT_DEPTH) else { return };
        let holding = self.imports.iter().filter(|link| holds(link));
        let leads = holding.filter_map(|Link { target, names, .. }| match names {
            Imported::One(name) => (name == first).then(|| (target.clone(), after)),
            Imported::AllBut(hidden) => hidden.iter().all(|name| name != first).then(|| (target.clone(), rest)),
        });
        for (target, rest) in leads.collect::<Vec<_>>() {
            self.add(&target, rest, 0, depth + 1);
        }
    }
}
