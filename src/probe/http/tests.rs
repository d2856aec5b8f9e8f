use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection};

use super::*;

fn listener() -> (TcpListener, Endpoint) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, Endpoint::new("127.0.0.1", port))
}

/// Answers with the head of the request.
fn echo(mut stream: impl Read + Write, status: &str) {
    let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let head = head.join("\n").to_lowercase();
    let length = head.len();
    let answer = format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\n\r\n{head}");
    // A client that does not trust us has hung up.
    let _ = stream.write_all(answer.as_bytes());
}

fn plain_server(status: &'static str) -> Endpoint {
    let (listener, server) = listener();
    std::thread::spawn(move || echo(listener.accept().unwrap().0, status));
    server
}

/// Gives its certificate too, which is for the name `node`.
fn tls_server() -> (Endpoint, Vec<u8>) {
    let own = rcgen::generate_simple_self_signed(["node".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
    let config = ServerConfig::builder_with_provider(tls::provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![own.cert.der().clone()], key.into());
    let session = ServerConnection::new(Arc::new(config.unwrap())).unwrap();
    let (listener, server) = listener();
    std::thread::spawn(move || {
        echo(
            StreamOwned::new(session, listener.accept().unwrap().0),
            "200 OK",
        );
    });
    (server, own.cert.pem().into())
}

fn trusting(authority: Vec<u8>, name: &str, server: &Endpoint) -> Answer {
    let client = Client {
        name: name.into(),
        tls: Some(tls::config(Trust::Authorities(authority), None)?),
        ..Client::plain(server)
    };
    client.get("/")
}

#[test]
fn only_a_success_is_one_and_no_redirect_is_followed() {
    let reply = Client::plain(&plain_server("200 OK")).get("/healthz");
    assert!(reply.unwrap().text().unwrap().starts_with("get /healthz"));
    for status in ["503 Service Unavailable", "302 Found\r\nLocation: /other"] {
        assert!(
            !Client::plain(&plain_server(status))
                .get("/")
                .unwrap()
                .is_ok()
        );
    }
}

#[test]
fn a_server_that_takes_the_connection_and_never_answers_is_given_up() {
    let (_listener, server) = listener();
    let client = Client::plain(&server).waiting(Duration::from_millis(100));
    assert_eq!(client.get("/").err(), Some(NoReply::Silent));
}

#[test]
fn a_server_is_dialled_at_one_name_and_verified_under_another() {
    let (server, certificate) = tls_server();
    let head = trusting(certificate, "node", &server).unwrap().body;
    assert!(
        head.contains(&format!("host: node:{}", server.port)),
        "{head}"
    );
}

#[test]
fn a_wrong_name_or_authority_counts_against_the_server() {
    let (server, certificate) = tls_server();
    let wrong_name = trusting(certificate.clone(), "other", &server).err();
    assert!(matches!(wrong_name, Some(NoReply::Untrusted(why)) if why.contains("name")));
    let wrong_authority = trusting(certificate, "node", &tls_server().0).err();
    assert!(matches!(wrong_authority, Some(NoReply::Untrusted(why)) if why.contains("authority")));
}

#[test]
fn a_key_that_we_cannot_use_says_nothing_about_the_server() {
    let identity = ClientCertificate {
        chain: Vec::new(),
        key: b"-----BEGIN EC PRIVATE KEY-----\nAAAA\n-----END EC PRIVATE KEY-----\n".into(),
    };
    let refused = tls::config(Trust::Anyone, Some(identity)).err();
    assert!(matches!(refused, Some(NoReply::CannotAsk(_))));
}

#[test]
fn plain_http_on_a_secure_port_is_a_stranger() {
    let (listener, server) = listener();
    std::thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        client
            .write_all(b"HTTP/1.0 400 Bad request\r\n\r\n")
            .unwrap();
        io::copy(&mut client, &mut io::sink())
    });
    let answer = Client::anonymous(&server).unwrap().get("/readyz");
    assert_eq!(answer.err(), Some(NoReply::Stranger));
}

#[test]
fn only_a_known_identity_is_denied() {
    let reply = |status, user| Reply {
        status,
        body: format!("Forbidden (user={user}, verb=get)"),
    };
    assert!(reply(403, "system:node:w1").is_denial());
    assert!(!reply(403, "system:anonymous").is_denial());
    assert!(!reply(401, "").is_denial());
}
