//! The endpoint's options, the same on every way in.

use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub const DEFAULT_PORT: u16 = 7888;
pub const DEFAULT_CAPACITY: NonZeroUsize = NonZeroUsize::new(20).unwrap();
/// Leaves the server's instructions under the 2,048 characters at which clients cut them.
const DESCRIBE_LIMIT: usize = 500;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Options {
    /// Port to listen on; 0 picks a free one [default: 7888]
    #[cfg_attr(feature = "cli", arg(long))]
    pub port: Option<u16>,
    /// Loopback or private address to listen on, or `tailnet` [default: 127.0.0.1]
    #[cfg_attr(feature = "cli", arg(long, value_name = "ADDRESS"))]
    pub bind: Option<String>,
    /// Results that each session keeps once they have been read [default: 20]
    #[cfg_attr(feature = "cli", arg(long, value_name = "COUNT"))]
    pub capacity: Option<NonZeroUsize>,
    /// One line about this system, given to the model
    #[cfg_attr(feature = "cli", arg(long, value_name = "TEXT"))]
    pub describe: Option<String>,
    /// Browser origins to admit, such as https://tools.example
    #[cfg_attr(feature = "cli", arg(long, value_name = "ORIGINS", value_delimiter = ','))]
    pub allowed_origins: Vec<String>,
    /// Host names to admit beside loopback, the bound address and this machine's name
    #[cfg_attr(feature = "cli", arg(long, value_name = "HOSTS", value_delimiter = ','))]
    pub allowed_hosts: Vec<String>,
    /// File that keeps the bearer token across restarts; created if it is missing
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE"))]
    pub token_file: Option<PathBuf>,
    /// File to which each eval, cancel and refused request appends a JSON line
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audit_log: Option<PathBuf>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum OptionError {
    #[error("bind {0:?} is not an IP address, `localhost` or `tailnet`")]
    NotAnAddress(String),
    #[error(
        "bind {0} is refused: a wildcard or public address would offer this JVM to the network. \
         Use 127.0.0.1, `tailnet` or a private address"
    )]
    Exposed(IpAddr),
    #[error("bind tailnet found no address in 100.64.0.0/10 here: is the overlay network up?")]
    NoTailnet,
    #[error("describe must be one line of at most {DESCRIBE_LIMIT} characters")]
    Describe,
}

impl Options {
    /// The address to listen on, given this machine's own.
    pub fn resolve_address(
        &self,
        own: impl FnOnce() -> Vec<IpAddr>,
    ) -> Result<IpAddr, OptionError> {
        match self.bind.as_deref().map(str::trim) {
            None | Some("localhost") => Ok(Ipv4Addr::LOCALHOST.into()),
            Some("tailnet") => own().into_iter().find(is_tailnet).ok_or(OptionError::NoTailnet),
            Some(text) => {
                match text.trim_matches(['[', ']']).parse().map(|ip: IpAddr| ip.to_canonical()) {
                    Ok(address) if is_private(&address) => Ok(address),
                    Ok(address) => Err(OptionError::Exposed(address)),
                    Err(_) => Err(OptionError::NotAnAddress(text.to_owned())),
                }
            }
        }
    }

    pub fn get_description(&self) -> Result<Option<&str>, OptionError> {
        match self.describe.as_deref().map(str::trim) {
            Some(text) if text.chars().count() > DESCRIBE_LIMIT => Err(OptionError::Describe),
            Some(text) if text.contains(char::is_control) => Err(OptionError::Describe),
            text => Ok(text.filter(|text| !text.is_empty())),
        }
    }
}

fn is_tailnet(address: &IpAddr) -> bool {
    matches!(address, IpAddr::V4(address) if matches!(address.octets(), [100, 64..=127, ..]))
}

fn is_private(address: &IpAddr) -> bool {
    address.is_loopback()
        || is_tailnet(address)
        || match address {
            IpAddr::V4(address) => address.is_private(),
            IpAddr::V6(address) => address.is_unique_local(),
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve_address(bind: &str, own: &[&str]) -> Result<String, OptionError> {
        let options = Options { bind: Some(bind.into()), ..Options::default() };
        let own = || own.iter().map(|text| text.parse().unwrap()).collect();
        options.resolve_address(own).map(|address| address.to_string())
    }

    #[test]
    fn loopback_and_private_addresses_are_bound() {
        for bind in ["127.0.0.1", "::1", "10.1.2.3", "192.168.0.9", "100.100.1.1", "fd00::1"] {
            assert_eq!(resolve_address(bind, &[]).as_deref(), Ok(bind));
        }
        assert_eq!(resolve_address("[::1]", &[]).as_deref(), Ok("::1"));
    }

    #[test]
    fn wildcard_and_public_addresses_are_refused() {
        for bind in ["0.0.0.0", "::", "::ffff:0.0.0.0", "203.0.113.7", "100.128.0.1", "2001:db8::1"]
        {
            assert!(matches!(resolve_address(bind, &[]), Err(OptionError::Exposed(_))), "{bind}");
        }
    }

    #[test]
    fn tailnet_picks_the_overlay_address() {
        assert_eq!(
            resolve_address("tailnet", &["10.0.0.1", "100.64.0.7"]).as_deref(),
            Ok("100.64.0.7")
        );
        assert_eq!(resolve_address("tailnet", &["10.0.0.1"]), Err(OptionError::NoTailnet));
    }
}
