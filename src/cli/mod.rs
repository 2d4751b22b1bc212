//! The command line: each command's arguments, and the call that they make.

mod args;
mod blame;
mod cache;
mod capture;
mod describe;
mod experiments;
mod git;
mod install;
mod list;
mod preview;
mod rebase;
mod refresh;
mod run;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use common::Output;
use common::console::paint;

#[derive(Parser)]
#[command(
    version,
    about,
    arg_required_else_help = true,
    after_help = "\
Examples:
  vllm-patch diff                      Preview the three built-in patches
  vllm-patch apply cache-trace fix.toml
  vllm-patch run fix.toml -- vllm serve MODEL
  vllm-patch verify
  vllm-patch rollback

Exit codes:
  0  done, or nothing to do
  1  the tree does not fit or verify; nothing was written
  2  bad usage or a bad manifest
  3  an I/O failure; the tree is as it was"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object instead of text
    #[arg(long, global = true)]
    json: bool,
    /// Show every edit and every release, and not only what needs attention
    #[arg(long, short, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    Apply(install::Apply),
    Sync(install::Sync),
    Run(run::Run),
    Diff(preview::Diff),
    Check(preview::Check),
    Status(install::ShowStatus),
    Verify(install::Verify),
    Rollback(install::Rollback),
    Blame(blame::Blame),
    Show(blame::Show),
    List(list::List),
    Lock(preview::WriteLock),
    Coverage(experiments::Coverage),
    Test(experiments::Test),
    Bisect(experiments::Bisect),
    Capture(capture::Capture),
    Refresh(refresh::Refresh),
    Rebase(rebase::Rebase),
    ToGit(git::ToGit),
    FromGit(git::FromGit),
    #[command(flatten)]
    Measure(measure::Command),
    Cache(cache::Cache),
    Schema(describe::Schema),
    Completions(describe::Completions),
}

/// The commands by task, as `--help` lists them.
const TASKS: [(&str, &[&str]); 7] = [
    ("Patch an install", &["apply", "sync", "run", "rollback"]),
    ("Try patches first", &["check", "diff", "lock", "list"]),
    ("See what is applied", &["status", "verify", "blame", "show"]),
    ("Prove that patches work", &["coverage", "test", "bisect"]),
    ("Write patches", &["capture", "refresh", "rebase", "to-git", "from-git"]),
    ("Measure a server", &["sweep", "probe", "report", "watch"]),
    ("Set up", &["cache", "schema", "completions"]),
];

/// clap has no headings for subcommands, so their list is written into the template.
fn with_grouped_help(cli: clap::Command) -> clap::Command {
    let styles = cli.get_styles();
    let row = |name: &&str| {
        let about = cli.find_subcommand(name).and_then(clap::Command::get_about);
        let name = paint(*styles.get_literal(), format_args!("{name:<11}"));
        format!("  {name}  {}\n", about.cloned().unwrap_or_default())
    };
    let heading = |title: &str| paint(*styles.get_header(), format_args!("{title}:")) + "\n";
    let groups =
        TASKS.map(|(task, names)| heading(task) + &String::from_iter(names.iter().map(row)));
    let body = format!("{}\n{}{{options}}", groups.join("\n"), heading("Options"));
    cli.help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{body}{{after-help}}"))
}

/// Runs the command line. It is public only so that the binary can call it.
pub fn main() -> ExitCode {
    let matches = with_grouped_help(Cli::command()).get_matches();
    let Cli { command, json, verbose } =
        Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let output = Output { json, verbose };
    let result = match command {
        Command::Apply(command) => command.run(output),
        Command::Sync(command) => command.run(output),
        Command::Run(command) => command.run(output),
        Command::Blame(command) => command.run(output),
        Command::Show(command) => command.run(output),
        Command::Diff(command) => command.run(output),
        Command::Check(command) => command.run(output),
        Command::Status(command) => command.run(output),
        Command::Verify(command) => command.run(output),
        Command::Rollback(command) => command.run(output),
        Command::List(command) => command.run(output),
        Command::Lock(command) => command.run(output),
        Command::Coverage(command) => command.run(output),
        Command::Test(command) => command.run(output),
        Command::Bisect(command) => command.run(output),
        Command::Capture(command) => command.run(output),
        Command::Refresh(command) => command.run(output),
        Command::Rebase(command) => command.run(output),
        Command::ToGit(command) => command.run(output),
        Command::FromGit(command) => command.run(output),
        Command::Measure(command) => command.run(output),
        Command::Cache(command) => command.run(output),
        Command::Schema(command) => command.run(),
        Command::Completions(command) => command.run(output),
    };
    result.unwrap_or_else(|error| output.fail(&error, &[], ()))
}
