//! The server, driven over plain sockets so that a test can stop at any byte.

#[path = "../support/mod.rs"]
mod support;

mod audit;
mod auth;
mod bad_clients;
mod disconnects;
mod fixture;
mod http;
mod limits;
mod mcp_client;
mod progress;
mod protocol;
mod races;
mod reference;
mod startup;
mod tasks;
