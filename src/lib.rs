//! Patch an installed Python package from declarative manifests.
