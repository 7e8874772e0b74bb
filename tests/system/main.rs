//! Tests that need root, Linux namespaces, and these Debian packages: bsdutils, curl, iproute2,
//! leiningen, libnrepl-clojure, libring-core-clojure, libring-jetty-adapter-clojure and nginx-light.

#[path = "../cli/embedded_host.rs"]
mod embedded_host;
#[path = "../cli/stdio_client.rs"]
mod stdio_client;
#[path = "../support/mod.rs"]
mod support;
#[path = "../cli/workspace.rs"]
mod workspace;

mod foreign;
mod leiningen;
mod namespaces;
mod nrepl;
mod proxy;
mod ring;
mod shop;
mod terminal;
