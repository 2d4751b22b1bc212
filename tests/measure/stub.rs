//! A stand-in for vLLM that can be told to misbehave. A token is a word, and a block is 16.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, SystemTime};

use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

pub const TEMPLATE_TOKENS: usize = 10;
pub const MAX_MODEL_LEN: usize = 600_000;

/// Every answer's text, which no file may hold.
pub const ANSWER: &str = "zanzibar";

/// What goes wrong with a chat request.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Fault {
    #[default]
    None,
    /// A 400 that quotes the prompt, as vLLM's validation errors do.
    Refuse,
    Disconnect,
    Hang,
    ErrorEvent,
    NotJson,
    NoFinishReason,
    NoUsage,
    NoDone,
    MiscountPrompt,
    /// The stream is whole, and has this finish reason.
    EndsWith(&'static str),
}

/// How the cache behaves, and how its hits are reported.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Cache {
    #[default]
    Honest,
    /// As vLLM 0.19 and before.
    OmitsZero,
    Unreported,
    IgnoresSalt,
    Off,
    LosesHalf,
}

#[derive(Clone, Default)]
pub struct Behaviour {
    pub fault: Fault,
    /// How many chat requests go well before the fault starts.
    pub healthy_requests: usize,
    pub cache: Cache,
    /// How many reads of `/metrics` show another client's request.
    pub busy_polls: usize,
    pub warming: bool,
    /// Data-parallel engines after the first. Requests that name none take them in turn.
    pub more_engines: usize,
    pub api_key: Option<&'static str>,
    pub root_path: &'static str,
    /// Tokens in a word, less one.
    pub splits: usize,
    /// The pause between the role chunk and the first token.
    pub prefill: Duration,
    /// Whether every token but the last is the start of a character, and so has no text.
    pub textless: bool,
    pub tls: Option<Arc<ServerConfig>>,
}

/// What the stub has been asked.
#[derive(Default)]
pub struct Seen {
    pub routes: Vec<String>,
    pub chats: Vec<Value>,
    /// When each role chunk was sent, in nanoseconds since 1970.
    pub role_sent_ns: Vec<u64>,
}

pub struct Stub {
    pub url: String,
    pub seen: Mutex<Seen>,
    behaviour: Behaviour,
}

impl Stub {
    pub fn start(behaviour: Behaviour) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if behaviour.tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let stub = Arc::new(Self { url, seen: Mutex::default(), behaviour });
        let listening = Arc::clone(&stub);
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let stub = Arc::clone(&listening);
                socket.set_nodelay(true).unwrap();
                thread::spawn(move || match stub.behaviour.tls.clone() {
                    Some(tls) => {
                        stub.serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), socket))
                    }
                    None => stub.serve(socket),
                });
            }
        });
        stub
    }

    pub fn healthy() -> Arc<Self> {
        Self::start(Behaviour::default())
    }

    pub fn chats(&self) -> Vec<Value> {
        self.seen.lock().unwrap().chats.clone()
    }

    pub fn count(&self, route: &str) -> usize {
        self.seen.lock().unwrap().routes.iter().filter(|seen| *seen == route).count()
    }

    fn serve(&self, socket: impl Read + Write) -> io::Result<()> {
        let mut reader = BufReader::new(socket);
        let head: Vec<String> = (&mut reader)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
        let mut body =
            vec![0; header("content-length: ").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body)?;
        let mut request: Value = serde_json::from_slice(&body).unwrap_or_default();
        let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
        let route = path.strip_prefix(self.behaviour.root_path).unwrap_or_default();
        self.seen.lock().unwrap().routes.push(route.to_owned());

        let authorized = header("authorization: Bearer ") == self.behaviour.api_key;
        let (status, body) = match route {
            _ if !authorized => (401, json!({ "error": "Unauthorized" }).to_string()),
            "/v1/models" if self.behaviour.warming => (503, String::new()),
            "/v1/models" => {
                (200, json!({ "data": [{ "id": "tiny" }, { "id": "lora" }] }).to_string())
            }
            "/tokenize" => (
                200,
                json!({ "count": self.tokens(&request), "max_model_len": MAX_MODEL_LEN })
                    .to_string(),
            ),
            "/metrics" => (200, self.metrics()),
            "/v1/chat/completions" => {
                let in_turn = self.count(route) % (self.behaviour.more_engines + 1);
                let named = header("x-data-parallel-rank: ").map(|rank| rank.parse().unwrap());
                request["engine"] = json!(named.unwrap_or(in_turn));
                return self.chat(&request, reader.get_mut());
            }
            _ => (404, json!({ "detail": "Not Found" }).to_string()),
        };
        reply(reader.get_mut(), status, &body)
    }

    fn metrics(&self) -> String {
        let running = u8::from(self.count("/metrics") <= self.behaviour.busy_polls);
        let engine = |engine| {
            format!(
                "vllm:num_requests_running{{engine=\"{engine}\"}} {running}.0\n\
                 vllm:num_requests_waiting{{engine=\"{engine}\"}} 0.0\n\
                 vllm:cache_config_info{{block_size=\"16\",engine=\"{engine}\",num_gpu_blocks=\"1000\"}} 1.0\n"
            )
        };
        (0..=self.behaviour.more_engines).map(engine).collect()
    }

    /// Each template argument adds a token, as a real one may.
    fn tokens(&self, request: &Value) -> usize {
        let arguments =
            request["chat_template_kwargs"].as_object().map_or(0, |kwargs| kwargs.len());
        TEMPLATE_TOKENS
            + arguments
            + prompt(request).split_whitespace().count() * (1 + self.behaviour.splits)
    }

    fn usage(&self, request: &Value, earlier: &[Value], fault: Fault) -> Value {
        let cache = self.behaviour.cache;
        let shares_cache = |other: &&Value| {
            other["engine"] == request["engine"]
                && (cache == Cache::IgnoresSalt || other["cache_salt"] == request["cache_salt"])
        };
        let shared_words = |other: &Value| {
            let pairs = prompt(other).split_whitespace().zip(prompt(request).split_whitespace());
            pairs.take_while(|(a, b)| a == b).count()
        };
        let hit =
            earlier.iter().filter(shares_cache).map(shared_words).max().unwrap_or(0) / 16 * 16;
        let details = match cache {
            Cache::Unreported => Value::Null,
            Cache::OmitsZero if hit == 0 => Value::Null,
            Cache::Off => json!({ "cached_tokens": 0 }),
            Cache::LosesHalf => json!({ "cached_tokens": hit / 2 }),
            _ => json!({ "cached_tokens": hit }),
        };
        json!({
            "prompt_tokens": self.tokens(request) + usize::from(fault == Fault::MiscountPrompt),
            "completion_tokens": request["max_tokens"],
            "prompt_tokens_details": details,
        })
    }

    fn chat(&self, request: &Value, socket: &mut (impl Read + Write)) -> io::Result<()> {
        let mut seen = self.seen.lock().unwrap();
        let index = seen.chats.len();
        let fault = if index < self.behaviour.healthy_requests {
            Fault::None
        } else {
            self.behaviour.fault
        };
        let usage = self.usage(request, &seen.chats, fault);
        seen.chats.push(request.clone());
        seen.role_sent_ns.push(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64);
        drop(seen);

        match fault {
            Fault::Refuse => {
                return reply(
                    socket,
                    400,
                    &json!({ "error": { "message": prompt(request) } }).to_string(),
                );
            }
            Fault::Disconnect => return Ok(()),
            _ => write!(socket, "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")?,
        }
        let chunk = |choices: Value, usage: &Value| {
            json!({ "id": format!("chatcmpl-{index}"), "choices": choices, "usage": usage })
                .to_string()
        };
        let counts = request["stream_options"]["continuous_usage_stats"] == true;
        let delta = |tokens: u64, delta: Value, finish: Option<&str>| {
            let so_far = (counts && fault != Fault::NoUsage).then(
                || json!({ "prompt_tokens": usage["prompt_tokens"], "completion_tokens": tokens }),
            );
            chunk(json!([{ "delta": delta, "finish_reason": finish }]), &json!(so_far))
        };
        event(socket, &delta(0, json!({ "role": "assistant", "content": "" }), None))?;
        // As vLLM 0.6.3 does during a chunked prefill.
        event(socket, &delta(0, json!({ "content": "" }), None))?;
        thread::sleep(self.behaviour.prefill);
        match fault {
            // Until the client gives up.
            Fault::Hang => return socket.read(&mut [0]).map(drop),
            Fault::ErrorEvent => event(socket, r#"{"error": {"message": "the engine died"}}"#)?,
            Fault::NotJson => event(socket, "<html>")?,
            _ => {}
        }
        // All tokens but the last are reasoning.
        let tokens = request["max_tokens"].as_u64().unwrap();
        let text = if self.behaviour.textless { "" } else { ANSWER };
        for token in 1..tokens {
            event(socket, &delta(token, json!({ "reasoning": text, "content": null }), None))?;
        }
        let finish = match fault {
            Fault::NoFinishReason => None,
            Fault::EndsWith(reason) => Some(reason),
            _ => Some("length"),
        };
        event(socket, &delta(tokens, json!({ "content": ANSWER }), finish))?;
        if fault != Fault::NoUsage {
            event(socket, &chunk(json!([]), &usage))?;
        }
        if fault != Fault::NoDone {
            event(socket, "[DONE]")?;
        }
        socket.write_all(b"0\r\n\r\n")
    }
}

pub fn prompt(request: &Value) -> &str {
    request["messages"][0]["content"].as_str().unwrap()
}

fn reply(socket: &mut impl Write, status: u16, body: &str) -> io::Result<()> {
    let length = body.len();
    socket.write_all(
        format!("HTTP/1.1 {status} X\r\ncontent-length: {length}\r\n\r\n{body}").as_bytes(),
    )
}

/// Sends one event, split in two chunks and after a comment, as a proxy may.
fn event(socket: &mut impl Write, data: &str) -> io::Result<()> {
    let text = format!(": keep-alive\r\ndata: {data}\r\n\r\n");
    let (start, end) = text.split_at(text.len() / 2);
    socket.write_all(
        format!("{:x}\r\n{start}\r\n{:x}\r\n{end}\r\n", start.len(), end.len()).as_bytes(),
    )
}
