//! `cache`.

use std::process::ExitCode;

use clap::{Args, Subcommand};
use serde_json::json;

use crate::base::{Output, Result, required_cache_folder};
use crate::engine::prune;
use crate::store::private::Cached;
use crate::tree::ReleaseCache;
use common::console::{self, print, print_bytes, printable};
use common::table::counted;

/// Show where releases and private overlays are kept, or clear that out
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch cache dir
  vllm-patch cache prune")]
pub struct Cache {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Print the cache's folder
    Dir,
    /// Remove the private overlays that no process uses
    Prune {
        /// Remove the downloaded releases too, which --offline needs
        #[arg(long)]
        releases: bool,
    },
}

impl Cache {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        let Action::Prune { releases } = self.action else {
            let folder = std::path::absolute(required_cache_folder()?)?;
            let line = [folder.as_os_str().as_encoded_bytes(), b"\n"].concat();
            return output
                .show(&[], json!({ "dir": folder.to_string_lossy() }), || print_bytes(&line));
        };
        let mut pruned = prune(Cached::all());
        let mut summary = format!("Removed {}", counted(pruned.removed.len() as u64, "overlay"));
        if releases {
            let wheels = ReleaseCache::clear()?;
            summary += &format!(" and {}", counted(wheels.len() as u64, "release"));
            pruned.removed.extend(wheels);
        }
        output.show(&pruned.findings, &pruned, || {
            for (label, paths) in [("removed", &pruned.removed), ("in use", &pruned.in_use)] {
                for path in paths {
                    print(format_args!("  {label:<8} {}\n", printable(&path.to_string_lossy())))?;
                }
            }
            pruned.findings.iter().for_each(console::finding);
            print(summary + ".\n")
        })
    }
}
