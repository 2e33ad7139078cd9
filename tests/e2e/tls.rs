//! Which servers a run trusts. The servers speak real TLS, with certificates that OpenSSL makes.

use std::io::Write;
use std::net::TcpListener;
use std::process::Command;
use std::sync::Arc;

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ServerConfig, ServerConnection, StreamOwned, SupportedProtocolVersion};
use serde_json::{Value, json};

use crate::harness::{Mock, Reply, Runnable, Seen, Server, World, assert_has, eventually, server_script, venv};

const SELF_SIGNED: &str = "its certificate is self-signed; to trust it, set SSL_CERT_FILE";
const UNKNOWN: &str = "its certificate is from an unknown authority; to trust it, set SSL_CERT_FILE or SSL_CERT_DIR";

/// A project with the files of `certificates.sh`, and a server before the mock for each of the names.
struct Site {
    world: World,
    mock: Mock,
    _front: Server,
}

impl Site {
    fn new(names: &[&str], respond: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Self {
        let (world, mock) = (World::new(), Mock::new(respond));
        world.program("sh").arg(server_script("certificates.sh")).outcome().exits(0);
        let mut front = world.program("python3");
        front.arg(server_script("tls_front.py")).arg(mock.port().to_string()).args(names);
        Self { _front: Server::start(&mut front), world, mock }
    }

    fn of_pages(names: &[&str]) -> Self {
        Self::new(names, |_| Reply::body("text/plain", "the page"))
    }

    fn url(&self, name: &str) -> String {
        self.world.read(&format!("{name}.url"))
    }

    /// Writes `trusted.pem`.
    fn trust(&self, names: &[&str]) {
        let certificates = names.iter().map(|name| self.world.read(&format!("{name}.pem")));
        self.world.write("trusted.pem", &String::from_iter(certificates));
    }

    /// Runs a model that makes an `http_request` to each server, and asserts a part of each result.
    #[track_caller]
    fn assert_requests(&self, variables: &[(&str, &str)], expected: &[(&str, &str)]) {
        let calls = expected.iter().map(|(name, _)| ("http_request", json!({"url": self.url(name)})));
        let model = Mock::caller(&Vec::from_iter(calls));
        let node =
            format!("{{agent: llm://gpt-4o, tools: [builtin://http_request], config: {{api_base: '{}'}}}}", model.url);
        self.world.write("w.yaml", &format!("name: test\nnodes: {{a: {node}}}"));
        self.run(variables).env("BINEX_ALLOW_PRIVATE_URLS", "localhost").outcome().exits(0);
        let results = self.world.tool_results("a");
        assert_eq!(results.len(), expected.len());
        for (result, (name, part)) in results.iter().zip(expected) {
            assert!(result.contains(part), "{name}: no {part:?} in {result}");
        }
    }

    fn run(&self, variables: &[(&str, &str)]) -> Command {
        let mut command = self.world.command("run w.yaml");
        command.envs(variables.iter().copied());
        command
    }
}

#[test]
fn a_servers_own_certificate_is_trusted_only_for_its_names_dates_and_purpose() {
    let named = [
        ("own", "the page"),
        ("common-name", "the page"),
        ("issued", "the page"),
        ("other-name", "its certificate is not for localhost; use a name that it is for"),
        ("other-common-name", "is not for localhost"),
        ("expired", "its certificate expired at 2020-01-02T00:00:00Z; renew it"),
        ("early", "its certificate is not valid before 2099-01-01T00:00:00Z"),
        ("for-clients", "its certificate is not for servers"),
    ];
    let others = [("twin", SELF_SIGNED), ("issued-sibling", UNKNOWN), ("issued-by-server", UNKNOWN)];
    let all = [&named[..], &others].concat();
    let site = Site::of_pages(&Vec::from_iter(all.iter().map(|(name, _)| *name)));
    site.trust(&named.map(|(name, _)| name));
    site.world.write("folder/any-name", &site.world.read("trusted.pem"));
    site.assert_requests(&[("SSL_CERT_FILE", "trusted.pem")], &all);
    site.assert_requests(&[("SSL_CERT_FILE", "own.pem"), ("REQUESTS_CA_BUNDLE", "trusted.pem")], &all);
    site.assert_requests(&[("SSL_CERT_DIR", "folder")], &all);
    assert_eq!(site.mock.seen().len(), 9);
}

#[test]
fn an_authority_is_found_in_any_of_several_untidy_folders() {
    let expected = [
        ("issued", "the page"),
        ("issued-other-name", "is not for localhost"),
        ("issued-expired", "expired at 2020-01-02"),
        ("issued-by-server", UNKNOWN),
        ("own", "/gone, which cannot be read"),
    ];
    let site = Site::of_pages(&expected.map(|(name, _)| name));
    let tidy_up = "mkdir empty hashed hashed/inner; cp own.key hashed; echo notes >hashed/README; mkfifo hashed/pipe
        ln -s nowhere hashed/00000000.0; head -c 300 own.pem >hashed/cut.pem
        ln -s ../authority.pem hashed/$(openssl x509 -hash -noout -in authority.pem).0";
    site.world.program("sh").args(["-ec", tidy_up]).outcome().exits(0);
    site.assert_requests(&[("SSL_CERT_DIR", "gone:empty::hashed")], &expected);
}

#[test]
fn a_file_that_gives_nothing_is_named() {
    let site = Site::of_pages(&["own"]);
    site.assert_requests(&[("SSL_CERT_FILE", "gone.pem")], &[("own", "gone.pem, which cannot be read")]);
    site.assert_requests(&[("REQUESTS_CA_BUNDLE", "own.key")], &[("own", "own.key, which holds no certificate")]);
}

#[test]
fn a_change_of_the_files_counts_for_the_next_run() {
    let site = Site::of_pages(&["own", "twin"]);
    std::fs::create_dir(site.world.project.join("folder")).unwrap();
    std::os::unix::fs::symlink("../trusted.pem", site.world.project.join("folder/link")).unwrap();
    for setting in ["SSL_CERT_FILE=trusted.pem", "SSL_CERT_DIR=folder"] {
        site.world.write(".env", setting);
        for (trusted, other) in [("own", "twin"), ("twin", "own")] {
            site.trust(&[trusted]);
            site.assert_requests(&[], &[(trusted, "the page"), (other, SELF_SIGNED)]);
        }
    }
}

#[test]
fn trust_comes_from_the_runs_variables_and_not_from_the_daemons_process() {
    let site = Site::of_pages(&["own", "issued"]);
    let (world, refused) = (&site.world, [("own", SELF_SIGNED), ("issued", UNKNOWN)]);
    world.write("folder/company.pem", &world.read("authority.pem"));
    let variables = [("SSL_CERT_FILE", world.project.join("own.pem")), ("SSL_CERT_DIR", world.project.join("folder"))];
    let mut daemon = world.program(env!("CARGO_BIN_EXE_binexd")).envs(variables.clone()).spawn().unwrap();
    eventually("the daemon answers", || world.daemon_pid() == Some(daemon.id()));
    world.binex("daemon start").exits(0);
    site.assert_requests(&[], &refused);
    // They are now in the stored base, which is how a scheduled run gets them.
    world.command("daemon start").envs(variables).outcome().exits(0);
    site.assert_requests(&[], &[("own", "the page"), ("issued", "the page")]);
    daemon.kill().unwrap();
    daemon.wait().unwrap();
}

/// A server that shows `own.pem`, and signs its one handshake with any key. OpenSSL would refuse to.
fn serve_with_key(site: &Site, key: &str, version: &'static SupportedProtocolVersion) {
    let certificate = CertificateDer::from_pem_file(site.world.project.join("own.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(site.world.project.join(key)).unwrap();
    let pair = CertifiedKey::new(vec![certificate], aws_lc_rs::sign::any_supported_type(&key).unwrap());
    let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let builder = builder.with_protocol_versions(&[version]).unwrap().with_no_client_auth();
    let config = builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(pair)));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    site.world.write("own.url", &format!("https://localhost:{}", listener.local_addr().unwrap().port()));
    std::thread::spawn(move || {
        let mut stream = StreamOwned::new(ServerConnection::new(config.into()).unwrap(), listener.accept().unwrap().0);
        std::io::Read::read_exact(&mut stream, &mut [0])?;
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 8\r\nconnection: close\r\n\r\nthe page")?;
        std::io::copy(&mut stream, &mut std::io::sink())
    });
}

#[test]
fn a_server_must_have_the_key_of_its_certificate() {
    let site = Site::of_pages(&["own"]);
    for version in rustls::ALL_VERSIONS {
        for (key, result) in [("own.key", "the page"), ("twin.key", "its certificate does not fit a signature")] {
            serve_with_key(&site, key, version);
            site.assert_requests(&[("SSL_CERT_FILE", "own.pem")], &[("own", result)]);
        }
    }
}

fn as_every_service(request: &Seen) -> Reply {
    let mcp_result = |result: Value| Reply::json(json!({"jsonrpc": "2.0", "id": request.body["id"], "result": result}));
    match request.path.as_str() {
        "/chat/completions" => Reply::text(request, "ok"),
        "/execute" => Reply::artifact("ok"),
        "/mcp" if request.body["method"] == "tools/list" => mcp_result(json!({"tools": []})),
        "/mcp" => mcp_result(json!({"supportedVersions": ["2026-07-28"]})),
        "/token" => Reply::json(json!({"access_token": "ya29.token", "expires_in": 3600})),
        "/hook" => Reply::json(json!({})).held_if(request.body["event"] == "run.completed"),
        "/v1/traces" => Reply::json(json!({})),
        path if path.ends_with(":generateContent") => {
            Reply::json(json!({"candidates": [{"content": {"parts": [{"text": "ok"}]}, "finishReason": "STOP"}]}))
        }
        _ => Reply::error(404, "not found"),
    }
}

/// Has PyJWT check what Google's token endpoint was sent.
fn assert_claim_is_valid(site: &Site) {
    let script = "import json, jwt, sys, urllib.parse
account, form = json.load(open('account.json')), dict(urllib.parse.parse_qsl(sys.argv[1]))
key = jwt.get_algorithm_by_name('RS256').prepare_key(account['private_key']).public_key()
claim = jwt.decode(form['assertion'], key, ['RS256'], audience=account['token_uri'], issuer=account['client_email'])
print(form['grant_type'], claim['scope'])";
    let form = site.mock.seen_at("/token").remove(0).body;
    let mut python = site.world.program(venv("mcp").join("bin/python"));
    let checked = python.args(["-c", script, form.as_str().unwrap()]).outcome().exits(0);
    checked.says("urn:ietf:params:oauth:grant-type:jwt-bearer https://www.googleapis.com/auth/cloud-platform");
}

#[test]
fn every_connection_has_the_runs_trust_even_after_a_restart() {
    let site = Site::new(&["own"], as_every_service);
    let (world, url) = (&site.world, site.url("own"));
    let key = world.program("openssl").args(["genpkey", "-algorithm", "RSA"]).outcome().exits(0).stdout;
    let account =
        json!({"project_id": "p", "private_key": key, "client_email": "a@p", "token_uri": format!("{url}/token")});
    world.write("account.json", &account.to_string());
    let settings = format!(
        "OPENAI_BASE_URL={url}\nVERTEXAI_API_BASE={url}\nOTEL_EXPORTER_OTLP_ENDPOINT={url}
        OTEL_EXPORTER_OTLP_PROTOCOL=http/json\nGOOGLE_APPLICATION_CREDENTIALS={}/account.json",
        world.project.display()
    );
    world.write(".env", &settings);
    let workflow = format!(
        "name: test\nwebhook: {{url: '{url}/hook'}}\nmcp_servers: {{s: {{url: '{url}/mcp'}}}}\nnodes:
  ask: {{agent: human://input}}
  model: {{agent: llm://gpt-4o, tools: [mcp://s], depends_on: ask}}
  google: {{agent: llm://vertex_ai/gemini-2.5-flash, depends_on: ask}}
  agent: {{agent: 'a2a://{url}', depends_on: ask}}"
    );
    world.write("w.yaml", &workflow);
    world.binex("daemon start").exits(0);
    site.run(&[("SSL_CERT_FILE", "own.pem")]).outcome().exits(3);
    world.kill_daemon();
    world.binex("answer latest ask hello").exits(0);
    world.binex("wait latest").exits(0);

    assert_claim_is_valid(&site);

    let ends = || site.mock.seen_at("/hook").iter().filter(|call| call.body["event"] == "run.completed").count();
    eventually("the end and the spans are sent", || ends() > 0 && !site.mock.seen_at("/v1/traces").is_empty());
    world.kill_daemon();
    site.mock.release();
    let told = ends();
    world.binex("daemon start").exits(0);
    eventually("the end is told again", || ends() > told);

    // The same run without the variable reaches nothing.
    let calls = || site.mock.seen().iter().filter(|call| call.path != "/v1/traces").count();
    let before = calls();
    world.binex("run w.yaml --answer ask=hello").exits(1);
    for node in ["model", "google", "agent"] {
        assert_has(&world.node(node)["error"], SELF_SIGNED);
    }
    assert_eq!(calls(), before);
}

#[test]
fn a_proxy_is_held_to_the_runs_trust() {
    let site = Site::new(&["own"], |request| Reply::text(request, "ok"));
    // Unlike 127.0.0.1, this name of the mock is not exempt from the proxy.
    let node = format!("{{agent: llm://gpt-4o, config: {{api_base: 'http://0.0.0.0:{}'}}}}", site.mock.port());
    site.world.write("w.yaml", &format!("name: test\nnodes: {{a: {node}}}"));
    let proxy = ("HTTP_PROXY", &*site.url("own"));
    site.world.binex("daemon start").exits(0);
    site.run(&[proxy, ("SSL_CERT_FILE", "own.pem")]).outcome().exits(0);
    site.run(&[proxy]).outcome().exits(1).says(SELF_SIGNED);
}
