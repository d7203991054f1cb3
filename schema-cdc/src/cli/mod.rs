//! The `schema-cdc` command.

mod advice;
mod agent_file;
mod args;
mod capture;
mod dlq;
mod monitor;
mod nodes;
mod output;
mod policy;
mod relay;
mod schemas;
mod status;
mod verify;

use std::process::ExitCode;

use crate::Outcome;
use clap::Parser;

use args::{Cli, Command};
use output::{Output, redact};

/// Runs the command in this process's arguments.
pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(help) if !help.use_stderr() => help.exit(),
        Err(mistake) => {
            eprint!("{}", redact(&mistake.to_string()));
            return ExitCode::from(2);
        }
    };
    // Only our own messages: a library's may hold what it was given.
    env_logger::Builder::new()
        .filter_module("schema_cdc", log::LevelFilter::Info)
        .format_target(false)
        .init();
    let output = Output { json: cli.json };
    run(cli.command, output).unwrap_or_else(|failure| {
        output.failure(&failure);
        ExitCode::FAILURE
    })
}

fn run(command: Command, output: Output) -> Outcome<ExitCode> {
    let done = match command {
        Command::Enable { db, policy: Some(file), .. } => capture::enable_with(&db, &file, output),
        Command::Enable { db, table, exclude, .. } => capture::enable(&db, table, exclude, output),
        Command::Policy { db } => policy::show(&db, output),
        Command::Release { db, names } => capture::release(&db, &names, output),
        Command::Disable { db } => capture::disable(&db, output),
        Command::Tail(args) => capture::tail(&args),
        Command::Resnapshot { db, table } => capture::resnapshot(&db, &table, output),
        Command::ForgetCursor { db, name } => capture::forget_cursor(&db, &name, output),
        Command::Migrate { db, command } => return capture::migrate(&db, &command, output),
        Command::Status(args) => status::run(&args, output),
        Command::Agent(args) => relay::agent(&args, output),
        Command::Consume(args) => relay::consume(&args, output),
        Command::AcceptNode { name, at } => relay::accept_node(&name, &at, output),
        Command::ForgetNode { name, at } => relay::forget_node(&name, &at, output),
        Command::Verify(args) => verify::run(&args, output),
        Command::Dlq(command) => dlq::run(&command, output),
        Command::Schemas(command) => schemas::run(&command, output),
    };
    done.map(|()| ExitCode::SUCCESS)
}
