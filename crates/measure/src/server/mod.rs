//! The HTTP client for the four routes of vLLM that `sweep` and `probe` use.

mod address;
mod failure;
mod metrics;
mod stream;

use std::env;
use std::io::BufReader;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use ureq::http::{HeaderValue, Request, header};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, AsSendBody, Body};

use self::address::Address;
pub use self::failure::Failure;
pub use self::metrics::Metrics;
pub use self::stream::{Received, Stream, Usage};
use super::{flag, interrupt};
use common::{Error, Result, invalid};

/// Where the API key is looked for, in order. A flag would show it in `ps`.
const KEY_VARIABLES: [&str; 2] = ["VLLM_API_KEY", "OPENAI_API_KEY"];

/// The largest reply that is read whole. `/tokenize` returns every token's id.
const MAX_REPLY_BYTES: u64 = 256 << 20;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// The flags that `sweep` and `probe` share.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Server")]
#[group(id = "server")]
pub struct Args {
    /// The server's base URL, or its full chat URL. The API key is read from VLLM_API_KEY, else
    /// OPENAI_API_KEY
    #[arg(long, default_value = "http://127.0.0.1:8000")]
    url: String,
    /// The model to ask for [default: the one served]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Fail a request when the server sends nothing for this long
    #[arg(long, value_name = "SECONDS", default_value = "1800", value_parser = flag::seconds)]
    timeout: Duration,
}

/// A server that has answered, and the model to ask it for. Clones are cheap.
#[derive(Clone)]
pub struct Server {
    agent: Agent,
    address: Address,
    authorization: Option<HeaderValue>,
    pub model: String,
    /// The data-parallel engine that every request goes to, if the server is not to choose.
    pub dp_rank: Option<u64>,
    /// The `chat_template_kwargs` of every chat and `/tokenize` request.
    template_kwargs: Option<Map<String, Value>>,
}

/// What `/tokenize` says about a prompt.
#[derive(Deserialize)]
pub struct Tokenized {
    /// The prompt's tokens, with the chat template's.
    pub count: u64,
    /// The most that prompt and answer may have together.
    pub max_model_len: u64,
}

impl Args {
    /// Checks the URL, without sending anything.
    pub fn base_url(&self) -> Result<String> {
        Ok(Address::parse(&self.url)?.route(""))
    }

    /// Connects to the server and chooses the model to ask for.
    pub fn connect(&self, template_kwargs: Option<Map<String, Value>>) -> Result<Server> {
        let address = Address::parse(&self.url)?;
        let mut config = Agent::config_builder()
            .user_agent(concat!("vllm-patch/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            // Every request opens a new connection, so none can reuse one that the server is just
            // closing.
            .max_idle_connections(0)
            .timeout_connect(Some(CONNECT_TIMEOUT.min(self.timeout)))
            .timeout_per_read(Some(self.timeout))
            .timeout_per_write(Some(self.timeout))
            // The default of 128 KiB each would be zeroed for every one of hundreds of streams.
            .input_buffer_size(16 << 10)
            .output_buffer_size(32 << 10);
        if address.is_https {
            config = config.tls_config(tls_with_system_roots()?);
        }
        if address.is_loopback {
            config = config.proxy(None);
        }
        let (agent, authorization) = (config.build().new_agent(), authorization()?);
        let (model, dp_rank) = (String::new(), None);
        let mut server = Server { agent, address, authorization, model, dp_rank, template_kwargs };
        server.model = server.choose_model(self.model.as_deref())?;
        Ok(server)
    }
}

impl Server {
    /// Sends everything to the first engine, if there are several. Each has a cache of its own.
    pub fn on_one_engine(self) -> Result<Self> {
        Ok(Self { dp_rank: (self.metrics()?.engines() > 1).then_some(0), ..self })
    }

    /// Counts the tokens that `prompt` has as a chat request.
    pub fn tokenize(&self, prompt: &str) -> Result<Tokenized> {
        self.fetch_json("/tokenize", Some(self.user_message(prompt).into()))
    }

    pub fn metrics(&self) -> Result<Metrics> {
        self.fetch("/metrics", None).map(Metrics)
    }

    /// The body of a streamed chat request. `fields` holds its length and sampling settings.
    pub fn chat_body(&self, prompt: &str, mut fields: Map<String, Value>) -> String {
        fields.extend(self.user_message(prompt));
        fields.insert("stream".into(), true.into());
        fields.entry("stream_options").or_insert(json!({ "include_usage": true }));
        Value::Object(fields).to_string()
    }

    /// Sends a chat request, and blocks until the response's headers arrive.
    pub fn open_chat(&self, body: &str) -> Result<Stream, Failure> {
        Ok(Stream(BufReader::new(self.send("POST", address::CHAT_ROUTE, body)?.into_reader())))
    }

    fn user_message(&self, prompt: &str) -> Map<String, Value> {
        let mut body = Map::new();
        body.insert("model".into(), self.model.as_str().into());
        body.insert("messages".into(), json!([{ "role": "user", "content": prompt }]));
        if let Some(kwargs) = &self.template_kwargs {
            body.insert("chat_template_kwargs".into(), kwargs.clone().into());
        }
        body
    }

    fn choose_model(&self, wanted: Option<&str>) -> Result<String> {
        #[derive(Deserialize)]
        struct Models {
            data: Vec<Model>,
        }
        #[derive(Deserialize)]
        struct Model {
            id: String,
        }

        // The list is fetched even if the model is named. The readiness gate blocks this route
        // during its warm-up, and a run must not start before that has ended.
        let models: Models = self.fetch_json("/v1/models", None)?;
        let served = || models.data.iter().map(|model| &model.id);
        let chosen = served().find(|id| wanted.is_none_or(|wanted| wanted == *id));
        let served = served().join(", ");
        chosen.cloned().ok_or_else(|| match wanted {
            Some(id) => {
                invalid!("the server has no model `{id}`; it serves: {served}")
            }
            None => Error::refused("the server lists no model"),
        })
    }

    fn fetch_json<T: DeserializeOwned>(&self, route: &str, body: Option<Value>) -> Result<T> {
        serde_json::from_str(&self.fetch(route, body)?).map_err(|error| {
            let url = self.address.route(route);
            Error::io(format!("{url} did not answer as vLLM does: {error}"))
        })
    }

    /// Sends a GET, or a POST if there is a body, and reads the whole reply. Ctrl-C interrupts it.
    fn fetch(&self, route: &str, body: Option<Value>) -> Result<String> {
        let (server, path) = (self.clone(), route.to_owned());
        let reply = interrupt::spawn(move || -> Result<String, Failure> {
            let mut body = match body {
                Some(body) => server.send("POST", &path, body.to_string())?,
                None => server.send("GET", &path, ())?,
            };
            Ok(body.with_config().limit(MAX_REPLY_BYTES).read_to_string()?)
        })?;
        let url = self.address.route(route);
        reply.wait()?.map_err(|failure| Error::io(format!("{url}: {failure}")))
    }

    fn send(&self, method: &str, route: &str, body: impl AsSendBody) -> Result<Body, Failure> {
        let mut request = Request::builder()
            .method(method)
            .uri(self.address.route(route))
            .header(header::CONTENT_TYPE, "application/json");
        if let Some(authorization) = &self.authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        if let Some(rank) = self.dp_rank {
            request = request.header("X-data-parallel-rank", rank);
        }
        let response = self.agent.run(request.body(body).map_err(ureq::Error::from)?)?;
        if !response.status().is_success() {
            return Err(Failure::refused(response));
        }
        Ok(response.into_body())
    }
}

/// The fields of a request whose answer has exactly `tokens` tokens, whatever the prompt.
pub fn forced_length(tokens: u64) -> Map<String, Value> {
    Map::from_iter([
        ("max_tokens".into(), tokens.into()),
        ("min_tokens".into(), tokens.into()),
        ("ignore_eos".into(), true.into()),
        ("temperature".into(), 0.into()),
    ])
}

fn authorization() -> Result<Option<HeaderValue>> {
    for variable in KEY_VARIABLES {
        let key = env::var(variable).unwrap_or_default();
        // A key read from a file or a secret often ends in a newline.
        let key = key.trim();
        if !key.is_empty() {
            let message = format!("{variable} has a character that an HTTP header cannot hold");
            let header = HeaderValue::try_from(format!("Bearer {key}"));
            return header.map(Some).map_err(|_| Error::invalid(message));
        }
    }
    Ok(None)
}

/// Trusts what the machine trusts, or what `SSL_CERT_FILE` and `SSL_CERT_DIR` name.
fn tls_with_system_roots() -> Result<TlsConfig> {
    let found = rustls_native_certs::load_native_certs();
    if found.certs.is_empty() {
        let cause = found.errors.first().map(|error| format!(" ({error})")).unwrap_or_default();
        return Err(Error::io(format!(
            "found no trusted certificate{cause}; set SSL_CERT_FILE to your CA's PEM file"
        )));
    }
    let roots = found.certs.iter().map(|der| Certificate::from_der(der).to_owned());
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far smaller")]
    let provider = rustls::crypto::ring::default_provider();
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(provider))
        .root_certs(RootCerts::from(roots))
        .build())
}
