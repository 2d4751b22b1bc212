//! Reaching a server: URLs, keys, models and TLS. Both drivers share this code.

use std::net::TcpListener;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;

use crate::scratch::{Run, Scratch};
use crate::stub::{Behaviour, Stub};

fn sweep(url: &str, flags: &str, env: &[(&str, &str)]) -> (Scratch, Run) {
    let scratch = Scratch::new();
    let line = format!(
        "sweep --url {url} --output-dir out --rate 200 --duration 0.05 --seed 1 \
         --input-tokens 50 --output-tokens 2 {flags}"
    );
    let run = Run::of(scratch.command(&line).envs(env.iter().copied()));
    (scratch, run)
}

#[test]
fn the_base_url_and_the_chat_url_reach_a_server_with_a_root_path() {
    for path in ["/llm", "/llm/v1/", "/llm/v1/chat/completions"] {
        let stub = Stub::start(Behaviour { root_path: "/llm", ..Behaviour::default() });
        sweep(&format!("{}{path}", stub.url), "", &[]).1.succeeds();
        assert_eq!(stub.chats()[0]["model"], "tiny");
    }
}

#[test]
fn a_named_model_must_be_served() {
    let stub = Stub::healthy();
    sweep(&stub.url, "--model huge", &[]).1.ends(2, "no model `huge`; it serves: tiny, lora");
    sweep(&stub.url, "--model lora", &[]).1.succeeds();
    assert_eq!(stub.chats()[0]["model"], "lora");
}

#[test]
fn the_key_comes_from_the_environment_and_is_never_shown_or_saved() {
    let stub = Stub::start(Behaviour { api_key: Some("s3cret"), ..Behaviour::default() });
    sweep(&stub.url, "", &[]).1.ends(3, "HTTP 401: Unauthorized; set VLLM_API_KEY");
    sweep(&stub.url, "", &[("VLLM_API_KEY", "s3\ncret")]).1.ends(2, "VLLM_API_KEY has a character");
    sweep(&stub.url, "", &[("OPENAI_API_KEY", "s3cret")]).1.succeeds();
    let (scratch, run) =
        sweep(&stub.url, "", &[("VLLM_API_KEY", "s3cret\r\n"), ("OPENAI_API_KEY", "other")]);
    let run = run.succeeds();
    for text in [
        run.stdout,
        run.stderr,
        scratch.read("out/requests.jsonl"),
        scratch.read("out/run_summary.json"),
    ] {
        assert!(!text.contains("s3cret"), "{text}");
    }
}

#[test]
fn a_server_that_is_silent_or_warming_leaves_no_files() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let warming = Stub::start(Behaviour { warming: true, ..Behaviour::default() });
    for (url, flags, message) in [
        (silent.local_addr().unwrap().to_string(), "--timeout 0.1", "sent nothing for too long"),
        (warming.url.clone(), "", "may still be warming up"),
    ] {
        let (scratch, run) = sweep(&url, flags, &[]);
        run.ends(3, message);
        assert!(!scratch.path("out").exists());
    }
}

#[test]
fn a_proxy_in_the_environment_is_not_used_for_this_machine() {
    let (stub, proxy) = (Stub::healthy(), Stub::healthy());
    sweep(&stub.url, "", &[("HTTP_PROXY", &proxy.url)]).1.succeeds();
    assert!(proxy.seen.lock().unwrap().routes.is_empty());
}

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn https_stub(host: &str, issuer: &CertifiedIssuer<KeyPair>) -> Arc<Stub> {
    let key = KeyPair::generate().unwrap();
    let certificate =
        CertificateParams::new([host.to_owned()]).unwrap().signed_by(&key, issuer).unwrap();
    #[allow(deprecated, reason = "ring is the provider that the binary uses")]
    let provider = rustls::crypto::ring::default_provider();
    let tls = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(
            vec![certificate.der().clone()],
            PrivateKeyDer::Pkcs8(key.serialize_der().into()),
        );
    Stub::start(Behaviour { tls: Some(Arc::new(tls.unwrap())), ..Behaviour::default() })
}

#[test]
fn https_trusts_the_named_authority_for_the_right_host_and_nothing_else() {
    let (ours, theirs) = (authority("ours"), authority("theirs"));
    let scratch = Scratch::new();
    scratch.write("ours.pem", ours.pem());
    scratch.write("theirs.pem", theirs.pem());
    let trusting = |file: &str, stub: &Stub| {
        sweep(&stub.url, "", &[("SSL_CERT_FILE", scratch.path(file).to_str().unwrap())]).1
    };

    let stub = https_stub("127.0.0.1", &ours);
    trusting("theirs.pem", &stub).ends(3, "to trust a private CA, set SSL_CERT_FILE");
    trusting("missing.pem", &stub).ends(3, "missing.pem");
    trusting("ours.pem", &https_stub("other.test", &ours)).ends(3, "not valid for name");
    assert!(stub.chats().is_empty());
    trusting("ours.pem", &stub).succeeds();
    assert!(!stub.chats().is_empty());

    // By name too, since a static build has no resolver but its own.
    let (stub, file) = (https_stub("localhost", &ours), scratch.path("ours.pem"));
    let url = stub.url.replace("127.0.0.1", "localhost");
    sweep(&url, "", &[("SSL_CERT_FILE", file.to_str().unwrap())]).1.succeeds();
}
