//! The `fusee` command. Each subcommand is one module.

mod attach;
mod cancel;
// Part of the binary and not of the library, because it embeds the compiled library.
#[path = "../client/mod.rs"]
mod client;
mod completions;
mod detach;
mod eval;
mod ps;
mod run;
mod schema;
mod serve;
mod stdio;
mod token;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// An MCP server that lives inside a running JVM
#[derive(Parser)]
#[command(
    version,
    after_help = "Connect an MCP client, in your project's directory:
  claude mcp add fusee -- fusee stdio

Examples:
  fusee serve                      Start a JVM on this directory's project
  fusee run -- clojure -M:dev      Run your own command, with the endpoint inside
  fusee attach 4242                Open the endpoint in a running JVM
  fusee eval '(+ 1 2)'             Evaluate there"
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Stdio(stdio::Stdio),
    Serve(serve::Serve),
    Run(run::Run),
    Attach(attach::Attach),
    Detach(detach::Detach),
    Ps(ps::Ps),
    Eval(eval::Eval),
    Cancel(cancel::Cancel),
    Token(token::Token),
    Schema(schema::Schema),
    Completions(completions::Completions),
    #[command(name = client::helper::SUBCOMMAND, hide = true)]
    Helper {
        pid: u32,
    },
}

fn main() -> ExitCode {
    run_command(Arguments::parse().command).unwrap_or_else(|error| {
        // A reader such as `head` has closed the pipe, which needs no message.
        let is_broken_pipe = |cause: &io::Error| cause.kind() == io::ErrorKind::BrokenPipe;
        if !error.downcast_ref().is_some_and(is_broken_pipe) {
            // The message may quote an untrusted JVM. If stderr is closed, the exit code remains.
            let _ =
                writeln!(io::stderr(), "fusee: {}", client::sanitize_text(&format!("{error:#}")));
        }
        ExitCode::FAILURE
    })
}

fn run_command(command: Command) -> Result<ExitCode> {
    fusee::initialize_logging();
    match command {
        Command::Serve(serve) => return serve.run(),
        Command::Run(run) => return run.run(),
        Command::Eval(eval) => return block_on(eval.run()),
        Command::Cancel(cancel) => return block_on(cancel.run()),
        Command::Stdio(stdio) => block_on(stdio.run())?,
        Command::Attach(attach) => attach.run()?,
        Command::Detach(detach) => detach.run()?,
        Command::Ps(ps) => ps.run()?,
        Command::Token(token) => token.run()?,
        Command::Schema(schema) => schema.run()?,
        Command::Completions(completions) => completions.run()?,
        Command::Helper { pid } => client::helper::serve(pid)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(future);
    // A read of stdin cannot be interrupted, and must not delay the exit.
    runtime.shutdown_background();
    outcome
}
