//! From the URL that a user types to the URL of each route.

use std::net::IpAddr;

use ureq::http::Uri;

use common::{Result, invalid};

pub const CHAT_ROUTE: &str = "/v1/chat/completions";

/// A server's base URL, with its root path if it has one.
#[derive(Clone)]
pub struct Address {
    base: String,
    pub is_https: bool,
    /// Whether the server is on this machine, where a proxy could not reach it.
    pub is_loopback: bool,
}

impl Address {
    /// Accepts the base URL, the `/v1` URL that OpenAI clients take, or the chat URL.
    ///
    /// Errors do not repeat the URL, since it may hold a secret.
    pub fn parse(url: &str) -> Result<Self> {
        let bad = |why: &str| invalid!("--url {why}");
        let malformed = || bad("must look like http://127.0.0.1:8000 or https://host/v1");
        let url = url.trim();
        let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        let uri: Uri = url.parse().map_err(|_| malformed())?;
        let scheme = uri.scheme_str().filter(|scheme| ["http", "https"].contains(scheme));
        let (scheme, authority) = scheme.zip(uri.authority()).ok_or_else(malformed)?;
        if authority.as_str().contains('@') || uri.query().is_some() {
            return Err(bad("cannot hold a password or a query; put the API key in VLLM_API_KEY"));
        }
        let has_port = authority.as_str() != authority.host();
        if authority.host().is_empty() || has_port && authority.port_u16().is_none() {
            return Err(malformed());
        }
        let path = uri.path().trim_end_matches('/');
        let root = path.strip_suffix(CHAT_ROUTE).or(path.strip_suffix("/v1")).unwrap_or(path);
        let host = authority.host().trim_matches(['[', ']']);
        let (base, is_https) = (format!("{scheme}://{authority}{root}"), scheme == "https");
        let is_local_ip = host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        Ok(Self { base, is_https, is_loopback: is_local_ip || host == "localhost" })
    }

    /// The URL of a route such as `/metrics`.
    pub fn route(&self, route: &str) -> String {
        format!("{}{route}", self.base)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_type_a_url_gives_its_base() {
        for (typed, base) in [
            ("http://localhost:8000", "http://localhost:8000"),
            (" localhost:8000/ ", "http://localhost:8000"),
            ("HTTP://localhost/v1/", "http://localhost"),
            ("https://[::1]:9/llm/v1/chat/completions", "https://[::1]:9/llm"),
        ] {
            let address = Address::parse(typed).unwrap();
            assert_eq!(address.route(""), base);
            assert!(address.is_loopback);
        }
    }

    #[test]
    fn a_bad_url_is_refused_without_repeating_it() {
        for typed in ["", "ftp://a", "http://u:secret@a", "http://a?key=secret", "a:99999", "a b"] {
            let message = Address::parse(typed).err().expect(typed).to_string();
            assert!(message.starts_with("--url") && !message.contains("secret"), "{message}");
        }
    }
}
