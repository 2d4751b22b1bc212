//! Why a request failed.

use std::io::Read;

use serde_json::Value;
use ureq::Body;
use ureq::http::Response;

/// How much of a server's error message is shown.
const MAX_MESSAGE_CHARS: usize = 300;

/// Why a request gave no usable answer.
///
/// The text goes to the terminal only, because a server's error message may quote the prompt. Files
/// get the [`code`](Self::code).
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The connection could not be made, or broke.
    #[error("{0}{advice}", advice = connection_advice(.0))]
    Connection(String),
    #[error("the server sent nothing for too long; see --timeout")]
    Timeout,
    #[error("HTTP {0}: {1}{advice}", advice = status_advice(*.0))]
    Status(u16, String),
    /// The stream carried an error in place of a chunk.
    #[error("the stream reported an error: {0}")]
    Reported(String),
    /// The stream was well formed, but the server had abandoned the request.
    #[error("the server ended the request with the finish reason `{0}`")]
    Aborted(&'static str),
    /// The stream held something other than chat chunks.
    #[error("the stream is not a chat completion: {0}")]
    Malformed(String),
    #[error("the stream ended without {0}")]
    Incomplete(&'static str),
}

impl Failure {
    /// From a response with an HTTP error status.
    pub(super) fn refused(response: Response<Body>) -> Self {
        let status = response.status();
        let mut body = Vec::new();
        // The status alone is worth reporting if the body cannot be read.
        let _ = response.into_body().into_reader().take(64 << 10).read_to_end(&mut body);
        let message = serde_json::from_slice(&body).ok().as_ref().and_then(error_message);
        let reason = status.canonical_reason().unwrap_or("unknown status");
        Self::Status(status.as_u16(), message.unwrap_or(reason.to_owned()))
    }

    /// From an `error` object in a stream.
    pub(super) fn reported(error: &Value) -> Self {
        Self::Reported(error_message(error).unwrap_or("no message".to_owned()))
    }

    /// `None` if the finish reason is a normal one.
    pub fn of_finish_reason(reason: &str) -> Option<Self> {
        ["abort", "error"].into_iter().find(|&bad| bad == reason).map(Self::Aborted)
    }

    /// The value of a row's `error` field.
    pub fn code(&self) -> String {
        match self {
            Self::Connection(_) => "connection".to_owned(),
            Self::Timeout => "timeout".to_owned(),
            Self::Status(status, _) => format!("http_{status}"),
            Self::Reported(_) => "stream_error".to_owned(),
            Self::Aborted(reason) => format!("stream_{reason}"),
            Self::Malformed(_) => "stream_malformed".to_owned(),
            Self::Incomplete(_) => "stream_incomplete".to_owned(),
        }
    }
}

impl From<ureq::Error> for Failure {
    fn from(error: ureq::Error) -> Self {
        match error {
            ureq::Error::Timeout(_) => Self::Timeout,
            ureq::Error::Io(error) => Self::Connection(error.to_string()),
            other => Self::Connection(other.to_string()),
        }
    }
}

/// The message in an error body, wherever this release of vLLM or FastAPI puts it.
fn error_message(body: &Value) -> Option<String> {
    let places = ["/error/message", "/message", "/error", "/detail", ""];
    let message = places.iter().find_map(|place| body.pointer(place)?.as_str())?;
    Some(message.chars().take(MAX_MESSAGE_CHARS).collect())
}

fn status_advice(status: u16) -> &'static str {
    match status {
        300..=399 => "; redirects are not followed, so give the final address in --url",
        401 | 403 => "; set VLLM_API_KEY to the server's key",
        404 => "; --url must reach vLLM itself, with its root path if it has one",
        503 => "; the server may still be warming up",
        _ => "",
    }
}

/// rustls's errors reach us as text inside an I/O error.
fn connection_advice(message: &str) -> &'static str {
    if message.contains("CaUsedAsEndEntity") {
        "; the server's own certificate is marked as a CA, so issue one with CA:FALSE"
    } else if message.contains("UnknownIssuer") {
        "; to trust a private CA, set SSL_CERT_FILE to its PEM file"
    } else {
        ""
    }
}
