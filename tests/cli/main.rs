//! The `fusee` command, through the real binary.

#[path = "../support/mod.rs"]
mod support;

mod attach;
mod embedded;
mod embedded_host;
mod eval;
mod hosts;
mod project;
mod run;
mod serve;
mod stdio;
mod stdio_client;
mod token;
mod watching;
mod workspace;
