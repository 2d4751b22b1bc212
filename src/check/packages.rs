//! Resolves an import among the patched packages of one environment.

use std::fmt;

use super::modules::{Found, Modules};
use crate::base::Result;
use crate::python::{Form, Import};

/// The packages before their patches, or after. The first is the one that is being checked.
pub struct Packages<'a>(pub Vec<&'a Modules<'a>>);

/// A module that is not there, or a member that a module lacks.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Missing {
    pub module: String,
    pub member: Option<String>,
}

impl Missing {
    /// Whether the handlers around `import` catch the error that it raises for this.
    pub fn is_caught(&self, import: &Import) -> bool {
        let caught = import.guard.caught;
        match (&self.member, import.form) {
            (None, _) => caught.missing_module,
            (Some(_), Form::Statement) if import.member == self.member => caught.missing_member,
            (Some(_), _) => caught.missing_attribute,
        }
    }
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.module, &self.member) {
            (module, Some(member)) => write!(f, "`{module}` has no `{member}`"),
            (module, _) if module.starts_with('.') => {
                write!(f, "`{module}` leads out of the package")
            }
            (module, _) => write!(f, "there is no module `{module}`"),
        }
    }
}

impl<'a> Packages<'a> {
    pub fn holding(&self, module: &str) -> Option<&'a Modules<'a>> {
        let top = module.split('.').next()?;
        self.0.iter().copied().find(|modules| modules.tree.package() == top)
    }

    /// The module that an import needs, and the member of it. `None` for attributes that are not
    /// sure to be a module's.
    pub fn target<'i>(&self, import: &'i Import) -> Result<Option<(String, Option<&'i str>)>> {
        let (mut module, member) = (import.module.clone(), import.member.as_deref());
        if !matches!(import.form, Form::Attribute | Form::Assignment) {
            return Ok(Some((module, member)));
        }
        let Some(modules) = self.holding(&module) else { return Ok(None) };
        if let Some((parent, name)) = module.rsplit_once('.')
            && !modules.is_submodule(parent, name)?
        {
            return Ok(None);
        }
        for name in member.unwrap_or_default().split('.') {
            if !modules.is_submodule(&module, name)? {
                return Ok(Some((module, Some(name))));
            }
            module = format!("{module}.{name}");
        }
        Ok(None)
    }

    /// `None` if the import resolves, may do so, or is of another package.
    pub fn missing(&self, import: &Import) -> Result<Option<Missing>> {
        let target = if import.form == Form::Assignment { None } else { self.target(import)? };
        let Some((module, member)) = target else { return Ok(None) };
        let Some(modules) = self.holding(&module) else {
            return Ok(module.starts_with('.').then_some(Missing { module, member: None }));
        };
        if modules.find(&module)? == Found::Missing {
            return Ok(Some(Missing { module, member: None }));
        }
        let listed = if member == Some("*") { modules.listed(&module)? } else { Vec::new() };
        for member in listed.iter().map(String::as_str).chain(member).filter(|name| !is_given(name))
        {
            if modules.members(&module)?.is_some_and(|names| !names.contains(member))
                && modules.find(&format!("{module}.{member}"))? == Found::Missing
            {
                return Ok(Some(Missing { module, member: Some(member.to_owned()) }));
            }
        }
        Ok(None)
    }
}

/// Whether every module, or every package, has this member.
fn is_given(name: &str) -> bool {
    const GIVEN: &str = "annotations builtins cached class dict dir doc file getattribute loader name package path spec";
    let inner = name.strip_prefix("__").and_then(|name| name.strip_suffix("__"));
    name == "*" || inner.is_some_and(|inner| GIVEN.split(' ').any(|given| given == inner))
}
