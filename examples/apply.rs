//! Previews patches on a package's folder, applies them, and verifies them.
//!
//!     cargo run --example apply -- /opt/venv/lib/python3.12/site-packages cache-trace fix.toml

use std::io::Write;
use std::process::ExitCode;

use vllm_patch::{Environment, Patch};

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let mut arguments = std::env::args_os().skip(1);
    let environment = Environment::new().root(arguments.next().ok_or("usage: apply DIR PATCH…")?);
    let patches = Patch::load(arguments)?;

    std::io::stdout().write_all(environment.preview(&patches)?.diff())?;
    for report in [environment.apply(&patches)?, environment.verify(&patches)?] {
        // A patch that does not fit is not an error: the report names every one.
        if !report.is_ok() {
            eprintln!("{}", report.failures().join("\n"));
            return Ok(ExitCode::FAILURE);
        }
    }
    Ok(ExitCode::SUCCESS)
}
