//! What each module does as it loads, as far as other modules are concerned.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::rc::Rc;

use crate::base::{RelPath, Result};
use crate::check::modules::{Found, Modules};
use crate::check::packages::Packages;
use crate::python::{Binder, Form, Import, Module, When};

/// An index into [`Graph::nodes`].
pub type Id = usize;

/// Modules, and the steps of those that have been [expanded](Self::expand).
pub struct Graph<'a> {
    packages: &'a Packages<'a>,
    ids: HashMap<String, Id>,
    pub nodes: Vec<Node>,
    /// The places of the imports that the patches add.
    pub added: HashSet<(Id, usize)>,
}

pub struct Node {
    pub name: String,
    pub parent: Option<Id>,
    /// `None` until it is expanded.
    pub steps: Option<Vec<LoadStep>>,
}

pub struct LoadStep {
    pub action: Action,
    /// The place of the import or the attribute in its file.
    pub at: usize,
    /// The end of the block that is left if the error is caught.
    pub caught_until: usize,
    /// It is in a branch that may not be taken, and is not one that the patches add.
    pub is_optional: bool,
    /// Whether the handlers around it catch an `ImportError`, and an `AttributeError`.
    pub catches: [bool; 2],
    /// For an `except` or an `else`: the end of the body of its `try`, and whether that has failed.
    pub after: Option<(usize, bool)>,
}

pub enum Action {
    /// Imports a module, after its parents.
    Load(Id),
    Take(Take),
    /// A guarded import that is sure to fail.
    Fail,
    /// A guarded import of another package, which may fail.
    MayFail,
}

/// Takes a member of a module that may still be loading.
pub struct Take {
    pub module: Id,
    pub member: String,
    /// The places at which the module is running while it lacks the member.
    pub lacking: RangeInclusive<usize>,
    /// What Python tries then, if the module has a submodule of that name.
    pub submodule: Option<Id>,
    /// Whether it raises `AttributeError`, and not `ImportError`.
    pub is_attribute: bool,
}

/// Whether loading its module may run this import.
pub fn runs_at_load(import: &Import) -> bool {
    let Import { form, guard, .. } = import;
    matches!(form, Form::Statement | Form::Attribute | Form::Call)
        && !guard.is_deferred
        && guard.when != When::Never
}

impl<'a> Graph<'a> {
    pub fn new(packages: &'a Packages<'a>) -> Self {
        Self { packages, ids: HashMap::new(), nodes: Vec::new(), added: HashSet::new() }
    }

    pub fn id(&mut self, name: &str) -> Id {
        if let Some(&id) = self.ids.get(name) {
            return id;
        }
        let parent = name.rsplit_once('.').map(|(parent, _)| self.id(parent));
        self.nodes.push(Node { name: name.to_owned(), parent, steps: None });
        *self.ids.entry(name.to_owned()).or_insert(self.nodes.len() - 1)
    }

    pub fn expanded(&self) -> impl Iterator<Item = Id> {
        (0..self.nodes.len()).filter(|&id| self.nodes[id].steps.is_some())
    }

    /// The package and the `.py` file of a module.
    pub fn file(&self, name: &str) -> Result<Option<(&'a Modules<'a>, RelPath)>> {
        let Some(modules) = self.packages.holding(name) else { return Ok(None) };
        Ok(if let Found::File(path) = modules.find(name)? { Some((modules, path)) } else { None })
    }

    fn source(&self, name: &str) -> Result<Option<Rc<Module>>> {
        self.file(name)?.map_or(Ok(None), |(modules, path)| modules.source(&path))
    }

    /// Reads these modules and all that they reach. Every import loads its top-level package, which
    /// in old releases reaches most modules; so that is only followed where a member of it is taken.
    pub fn expand(&mut self, mut wanted: Vec<Id>) -> Result<()> {
        while !wanted.is_empty() {
            wanted.sort();
            wanted.dedup();
            wanted.retain(|&id| self.nodes[id].steps.is_none());
            self.read_ahead(wanted.iter().map(|&id| self.nodes[id].name.as_str()))?;
            let sources =
                wanted.iter().map(|&id| Ok(self.source(&self.nodes[id].name)?.unwrap_or_default()));
            let sources = sources.collect::<Result<Vec<_>>>()?;
            let imports =
                sources.iter().flat_map(|one| &one.imports).filter(|one| runs_at_load(one));
            self.read_ahead(imports.map(|import| import.module.as_str()))?;

            let mut next = Vec::new();
            for (id, source) in wanted.into_iter().zip(sources) {
                let (steps, parent) =
                    (self.steps(id, &source)?, self.nodes[id].parent.map(Action::Load));
                let actions = steps.iter().map(|step| &step.action).chain(&parent);
                next.extend(actions.flat_map(|action| self.followed(action)));
                self.nodes[id].steps = Some(steps);
            }
            wanted = next;
        }
        Ok(())
    }

    fn read_ahead<'n>(&self, names: impl Iterator<Item = &'n str>) -> Result<()> {
        let files = names.filter_map(|name| self.file(name).transpose());
        Modules::read_ahead(files.collect::<Result<_>>()?)
    }

    fn steps(&mut self, id: Id, source: &Module) -> Result<Vec<LoadStep>> {
        let mut steps = Vec::new();
        for import @ &Import { at, guard, .. } in source.needs().filter(|one| runs_at_load(one)) {
            let catches = [guard.caught.missing_member, guard.caught.missing_attribute]
                .map(|is| is || guard.catch_all.is_some());
            let after = guard
                .after
                .map(|one| (source.imports[one.start].guard.caught_until, one.has_failed));
            // An added import is judged by what happens when it is reached.
            let is_optional = guard.when
                > if self.added.contains(&(id, at)) { When::Perhaps } else { When::AtLoad };
            for action in self.actions(import)? {
                steps.push(LoadStep {
                    action,
                    at,
                    caught_until: guard.caught_until,
                    is_optional,
                    catches,
                    after,
                });
            }
        }
        steps.sort_by_key(|step| step.at);
        Ok(steps)
    }

    /// The modules that an import may load or look into, apart from a top-level package.
    pub fn needed_by(&mut self, import: &Import) -> Result<Vec<Id>> {
        let actions = self.actions(import)?;
        Ok(actions.iter().flat_map(|action| self.followed(action)).collect())
    }

    fn followed(&self, action: &Action) -> Vec<Id> {
        match *action {
            Action::Load(module) if self.nodes[module].parent.is_some() => vec![module],
            Action::Take(Take { module, submodule, .. }) => {
                submodule.into_iter().chain([module]).collect()
            }
            _ => Vec::new(),
        }
    }

    fn actions(&mut self, import: &Import) -> Result<Vec<Action>> {
        let is_guarded = import.guard.caught.missing_module || import.guard.catch_all.is_some();
        let imports = import.form != Form::Attribute;
        if self.packages.holding(&import.module).is_none() {
            return Ok(Vec::from_iter(
                (imports && is_guarded && !import.is_of_standard_library())
                    .then_some(Action::MayFail),
            ));
        }
        let Some((name, member)) = self.packages.target(import)? else { return Ok(Vec::new()) };
        let module = self.id(&name);
        let mut actions = Vec::from_iter(imports.then_some(Action::Load(module)));
        // In `a.b.C`, the package `a` gets its attribute `b` only once that module has loaded.
        let mut below = module;
        while let (true, Some(parent)) =
            (self.nodes[below].name.len() > import.module.len(), self.nodes[below].parent)
        {
            let member = self.nodes[below].name.clone();
            actions.push(Action::Take(Take {
                module: below,
                member,
                lacking: 0..=usize::MAX,
                submodule: None,
                is_attribute: true,
            }));
            below = parent;
        }
        match member {
            Some("*") => self.take_all(&name, &mut actions)?,
            Some(member) => {
                self.take(&name, member, import.form == Form::Statement, &mut actions)?
            }
            None => {}
        }
        if imports && is_guarded && self.packages.missing(import)?.is_some() {
            actions.push(Action::Fail);
        }
        Ok(actions)
    }

    /// `import *` needs every name in `__all__`, once the module has got as far as defining that.
    fn take_all(&mut self, name: &str, actions: &mut Vec<Action>) -> Result<()> {
        let (source, first) = (self.source(name)?.unwrap_or_default(), actions.len());
        let Some((all, &(defined_at, _))) = source.all.as_ref().zip(source.names.get("__all__"))
        else {
            return Ok(());
        };
        all.iter().try_for_each(|member| self.take(name, member, true, actions))?;
        let own = self.id(name);
        for action in &mut actions[first..] {
            if let Action::Take(take) = action
                && take.module == own
            {
                (take.lacking, take.is_attribute) = (defined_at..=*take.lacking.end(), true);
            }
        }
        Ok(())
    }

    /// Adds what it takes to get a member of the module `name`, which has started to load.
    fn take(
        &mut self,
        name: &str,
        member: &str,
        may_import: bool,
        actions: &mut Vec<Action>,
    ) -> Result<()> {
        let Some(modules) = self.packages.holding(name) else { return Ok(()) };
        let (source, full) = (self.source(name)?.unwrap_or_default(), format!("{name}.{member}"));
        let submodule = (may_import && modules.file_of(&full).is_some()).then(|| self.id(&full));
        let binding = source.names.get(member).copied();
        let is_starred = || {
            Ok::<_, crate::base::Error>(
                modules.starred(&source)?.is_some_and(|all| all.contains(member)),
            )
        };
        let bound_at = match binding {
            _ if source.writes_names => None,
            Some((_, Binder::Getattr)) => source.closed_getattr,
            _ if source.stars().next().is_some() && is_starred()? => {
                source.stars().map(|star| star.at).chain(binding.map(|(at, _)| at)).min()
            }
            _ => binding.map(|(at, _)| at),
        };
        // A `__getattr__` that is already defined may answer for a name that is bound later.
        let getattr = source.names.get("__getattr__").filter(|_| source.has_any_name);
        let Some(bound_at) = bound_at.map(|at| getattr.map_or(at, |&(other, _)| at.min(other)))
        else {
            actions.extend(submodule.map(Action::Load));
            return Ok(());
        };
        let (module, member, is_attribute) = (self.id(name), member.to_owned(), !may_import);
        actions.push(Action::Take(Take {
            module,
            member,
            lacking: 0..=bound_at,
            submodule,
            is_attribute,
        }));
        // A lazy table, as in `vllm/__init__.py`, imports the member's own module at this point.
        if let Some((key, Binder::Getattr)) = binding
            && let Some(entry) =
                source.references.iter().find(|one| one.form.table().is_some() && one.at > key)
            && let (true, Some(member)) = (entry.module.len() > name.len(), &entry.member)
            && source.names.values().all(|&(other, _)| !(key + 1..entry.at).contains(&other))
        {
            actions.push(Action::Load(self.id(&entry.module)));
            self.take(&entry.module, member, may_import, actions)?;
        }
        Ok(())
    }
}
