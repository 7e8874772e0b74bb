//! Binds the address that the options name.

use std::error::Error;
use std::io;
use std::net::{SocketAddr, TcpListener};

use crate::protocol::options::{DEFAULT_PORT, Options};

pub fn bind(options: &Options) -> Result<TcpListener, Box<dyn Error + Send + Sync>> {
    let list_local_addresses =
        || if_addrs::get_if_addrs().into_iter().flatten().map(|found| found.ip()).collect();
    let (address, port) =
        (options.resolve_address(list_local_addresses)?, options.port.unwrap_or(DEFAULT_PORT));
    Ok(TcpListener::bind((address, port)).map_err(|error| match error.kind() {
        io::ErrorKind::AddrInUse => {
            format!("port {port} is taken on {address}: choose another, or 0 for any free one")
        }
        _ => format!("cannot listen on {}: {error}", SocketAddr::new(address, port)),
    })?)
}
