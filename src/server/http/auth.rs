//! Access control. The endpoint executes arbitrary code, so one check covers every route.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use axum::response::{IntoResponse, Response};
use http::uri::Authority;
use http::{HeaderMap, StatusCode, header};
use subtle::ConstantTimeEq;
use url::Url;

use crate::platform;
use crate::protocol::options::Options;

/// The bearer token, and the `Host` and `Origin` values, that the endpoint accepts.
pub struct AccessPolicy {
    address: SocketAddr,
    token: String,
    token_file: PathBuf,
    machine_name: String,
    allowed_hosts: Vec<String>,
    allowed_origins: Vec<Origin>,
}

/// Unlike `url::Origin`, this also compares origins with a custom scheme, such as an editor's.
#[derive(PartialEq)]
struct Origin {
    scheme: String,
    host: String,
    port: Option<u16>,
}

#[derive(Debug, thiserror::Error)]
pub enum AccessError {
    #[error("The request needs exactly one valid Host header.")]
    InvalidHost,
    #[error("This Host is not allowed. To allow it, start Fusee with it in allowed-hosts.")]
    ForeignHost,
    #[error("This Origin is not allowed. To allow it, start Fusee with it in allowed-origins.")]
    ForeignOrigin,
    #[error("The request has no token.")]
    MissingToken,
    #[error("The token is wrong.")]
    WrongToken,
}

impl AccessPolicy {
    pub fn new(
        options: &Options,
        address: SocketAddr,
        token: String,
        token_file: PathBuf,
    ) -> Result<Self, String> {
        let origins = options.allowed_origins.iter().map(|text| {
            parse_origin(text.trim()).ok_or_else(|| {
                format!("allowed-origins {text:?} is not an origin such as https://tools.example")
            })
        });
        let hosts = options.allowed_hosts.iter().map(|text| {
            parse_host(text.trim()).ok_or_else(|| {
                format!("allowed-hosts {text:?} is not a host name such as jvm.example")
            })
        });
        Ok(Self {
            address,
            token,
            token_file,
            machine_name: platform::get_host_name().to_ascii_lowercase(),
            allowed_hosts: hosts.collect::<Result<_, _>>()?,
            allowed_origins: origins.collect::<Result<_, _>>()?,
        })
    }

    pub fn check_headers(&self, headers: &HeaderMap) -> Result<(), AccessError> {
        let get_values = |name| headers.get_all(name).iter().map(|value| value.to_str().ok());
        let mut hosts = get_values(header::HOST).map(|value| value.and_then(parse_host));
        let (Some(Some(host)), None) = (hosts.next(), hosts.next()) else {
            return Err(AccessError::InvalidHost);
        };
        if !self.is_own_host(&host) && !self.allowed_hosts.contains(&host) {
            return Err(AccessError::ForeignHost);
        }
        let mut origins = get_values(header::ORIGIN).map(|value| value.and_then(parse_origin));
        if !origins.all(|origin| origin.is_some_and(|origin| self.allows_origin(&origin, &host))) {
            return Err(AccessError::ForeignOrigin);
        }
        match headers.get(header::AUTHORIZATION) {
            Some(value) if self.matches_token(value.as_bytes()) => Ok(()),
            Some(_) => Err(AccessError::WrongToken),
            None => Err(AccessError::MissingToken),
        }
    }

    fn is_own_host(&self, host: &str) -> bool {
        host == "localhost"
            || host == self.machine_name
            || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip == self.address.ip())
    }

    fn allows_origin(&self, origin: &Origin, requested_host: &str) -> bool {
        // Another address of this machine may have someone else's server on the same port.
        let bound_ip = self.address.ip();
        let names_endpoint = origin.host.parse() == Ok(bound_ip)
            || (origin.host == "localhost" && bound_ip.is_loopback())
            || (origin.host == requested_host && self.is_own_host(requested_host));
        self.allowed_origins.contains(origin)
            || (names_endpoint
                && origin.scheme == "http"
                && origin.port == Some(self.address.port()))
    }

    fn matches_token(&self, authorization: &[u8]) -> bool {
        authorization.split_at_checked("Bearer ".len()).is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case(b"Bearer ")
                && token.trim_ascii().ct_eq(self.token.as_bytes()).into()
        })
    }

    pub fn build_refusal(&self, error: &AccessError) -> Response {
        if !matches!(error, AccessError::MissingToken | AccessError::WrongToken) {
            return (StatusCode::FORBIDDEN, format!("{error}\n")).into_response();
        }
        let body = format!(
            "{error} Send the header `Authorization: Bearer TOKEN`. On the JVM's machine, \
             `fusee token` prints the token, which is stored in {}.\n",
            self.token_file.display()
        );
        let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
        (StatusCode::UNAUTHORIZED, challenge, body).into_response()
    }
}

/// Returns the host of `authority` in lower case, without its port or brackets.
fn parse_host(authority: &str) -> Option<String> {
    if let Ok(address) = authority.parse::<IpAddr>() {
        return Some(address.to_string());
    }
    let authority: Authority =
        authority.parse().ok().filter(|_| !authority.contains(['@', '*']))?;
    Some(authority.host().trim_matches(['[', ']']).to_ascii_lowercase())
}

fn parse_origin(text: &str) -> Option<Origin> {
    let url = Url::parse(text).ok()?;
    let host = parse_host(url.authority())?;
    Some(Origin { scheme: url.scheme().to_owned(), host, port: url.port_or_known_default() })
}
