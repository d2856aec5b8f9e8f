//! One HTTP request to a daemon, with a short time limit.

use std::cell::RefCell;
use std::fmt;
use std::io::{self, ErrorKind};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use serde_json::Value;

use super::connection::{self, Stream};
use super::sockets::{self, Asked};
use super::tls::{self, ClientCertificate, Trust};
use crate::host::deadline;
use crate::kube::Component;
use crate::node::{Endpoint, Kubeconfig, Node};
use crate::secrets;

const TIME_LIMIT: Duration = Duration::from_secs(2);

thread_local! {
    /// The servers that the last round waited for in vain, so that each fix does not wait for them once more.
    static SILENT: RefCell<Vec<Endpoint>> = const { RefCell::new(Vec::new()) };
}

pub type Answer = Result<Reply, NoReply>;

pub struct Reply {
    pub status: u16,
    pub body: String,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NoReply {
    /// With what happened, such as "connection refused".
    #[error("{0}")]
    Unreachable(String),
    #[error("no answer in time")]
    Silent,
    /// What listens there speaks another protocol.
    #[error("another program answers there")]
    Stranger,
    /// Go would refuse its certificate too.
    #[error("{0}")]
    Untrusted(String),
    /// The limit is ours, so it says nothing about the server.
    #[error("{0}")]
    CannotAsk(String),
}

#[derive(Clone)]
pub struct Client {
    server: Endpoint,
    /// The name in the certificate and in the Host header.
    name: String,
    tls: Option<Arc<ClientConfig>>,
    authorization: Option<String>,
    /// Its URL.
    proxy: Option<String>,
    limit: Duration,
}

/// A request that is under way.
pub struct Question {
    server: Endpoint,
    answer: Asked<Answer>,
}

impl Client {
    pub fn plain(server: &Endpoint) -> Self {
        Self {
            server: server.clone(),
            name: server.host.clone(),
            tls: None,
            authorization: None,
            proxy: None,
            limit: TIME_LIMIT,
        }
    }

    /// Sends no credentials, so the server need not be verified.
    pub fn anonymous(server: &Endpoint) -> Result<Self, NoReply> {
        Self::with_certificate(server, None)
    }

    /// A certificate proves who we are without giving anything away, so the server need not be verified.
    pub(super) fn with_certificate(
        server: &Endpoint,
        certificate: Option<ClientCertificate>,
    ) -> Result<Self, NoReply> {
        Ok(Self {
            tls: Some(tls::config(Trust::Anyone, certificate)?),
            ..Self::plain(server)
        })
    }

    /// With this kubeconfig, as if its server were `server`.
    pub fn as_user(node: &Node, identity: &Kubeconfig, server: &Endpoint) -> Result<Self, NoReply> {
        if identity.setting("cluster", "proxy-url").is_some() {
            return Err(NoReply::cannot_ask("its kubeconfig names a proxy"));
        }
        if identity.is_plain_http() {
            return Ok(Self::plain(server));
        }
        let authorities = identity.pem(node, "cluster", "certificate-authority");
        let trust = match authorities.map_err(NoReply::cannot_ask)? {
            Some(pem) => Trust::Authorities(pem),
            None if identity.setting("cluster", "insecure-skip-tls-verify") == Some("true") => {
                Trust::Anyone
            }
            None => return Err(NoReply::cannot_ask("its kubeconfig names no authority")),
        };
        let name = identity.tls_server_name().unwrap_or(&server.host);
        Self::as_user_trusting(node, identity, server, name, trust)
    }

    /// As `as_user`, and through the proxy that the daemon's variables give it.
    pub fn as_daemon(
        node: &Node,
        component: Component,
        identity: &Kubeconfig,
        server: &Endpoint,
    ) -> Result<Self, NoReply> {
        let proxy = node
            .proxy_for(component, server)
            .filter(|_| !identity.is_plain_http());
        Ok(Self {
            proxy: proxy.map(|it| it.url),
            ..Self::as_user(node, identity, server)?
        })
    }

    /// With the kubeconfig's user alone, to a server that goes by `name`.
    pub(super) fn as_user_trusting(
        node: &Node,
        identity: &Kubeconfig,
        server: &Endpoint,
        name: &str,
        trust: Trust,
    ) -> Result<Self, NoReply> {
        if identity.runs_a_program() {
            return Err(NoReply::cannot_ask("its credentials come from a program"));
        }
        let read = |key| identity.pem(node, "user", key).map_err(NoReply::cannot_ask);
        let certificate = match (read("client-certificate")?, read("client-key")?) {
            (Some(chain), Some(key)) => Some(ClientCertificate { chain, key }),
            _ => None,
        };
        Ok(Self {
            name: name.into(),
            tls: Some(tls::config(trust, certificate)?),
            authorization: authorization(node, identity).map_err(NoReply::cannot_ask)?,
            ..Self::plain(server)
        })
    }

    /// As the administrator, to this node's own API server.
    pub fn as_admin(node: &Node) -> Result<Self, NoReply> {
        let admin = node.admin_kubeconfig().map_err(NoReply::cannot_ask)?;
        let admin =
            admin.ok_or_else(|| NoReply::cannot_ask("this node has no admin kubeconfig"))?;
        let local = node.local_apiserver().map_err(NoReply::cannot_ask)?;
        Self::as_user(node, &admin, &local)
    }

    pub fn waiting(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }

    pub fn get(&self, path: &str) -> Answer {
        if SILENT.with_borrow(|silent| silent.contains(&self.server)) {
            return Err(NoReply::Silent);
        }
        self.start(path, None).answer()
    }

    pub fn merge_patch(&self, path: &str, patch: &str) -> Answer {
        self.start(path, Some(patch.into())).answer()
    }

    /// As `get`, but in the background, and whatever the server did before.
    pub(super) fn ask(&self, path: &str) -> Question {
        self.start(path, None)
    }

    fn start(&self, path: &str, patch: Option<String>) -> Question {
        log::debug!("asking {} for {path}", self.server);
        let limit = deadline::time_for_child(self.limit);
        let (client, path) = (self.clone().waiting(limit), path.to_owned());
        Question {
            server: self.server.clone(),
            answer: Asked::start(limit, move || client.send(&path, patch)),
        }
    }

    fn send(&self, path: &str, patch: Option<String>) -> Answer {
        if self.limit.is_zero() {
            return Err(NoReply::cannot_ask("no time is left"));
        }
        let socket = match &self.proxy {
            Some(proxy) => super::tunnel::open(proxy, &self.server, self.limit)?,
            None => sockets::connect(&self.server, self.limit)?,
        };
        let address = socket.peer_addr()?;
        let agent = connection::agent_over(self.secured(socket)?, address);
        // The stream has the TLS.
        let url = format!(
            "http://{}{path}",
            Endpoint::new(&self.name, self.server.port)
        );
        let mut request = ureq::http::Request::builder().uri(url);
        if let Some(credentials) = &self.authorization {
            request = request.header("Authorization", credentials);
        }
        let response = match patch {
            None => request.body(()).map(|request| agent.run(request)),
            Some(patch) => request
                .method("PATCH")
                .header("Content-Type", "application/merge-patch+json")
                .body(patch)
                .map(|request| agent.run(request)),
        };
        let mut response = response.map_err(NoReply::cannot_ask)??;
        Ok(Reply {
            status: response.status().as_u16(),
            body: response.body_mut().read_to_string()?,
        })
    }

    fn secured(&self, socket: TcpStream) -> Result<Box<dyn Stream>, NoReply> {
        let Some(config) = &self.tls else {
            return Ok(Box::new(socket));
        };
        let name = ServerName::try_from(self.name.clone()).map_err(NoReply::cannot_ask)?;
        let session = ClientConnection::new(config.clone(), name).map_err(NoReply::cannot_ask)?;
        Ok(Box::new(StreamOwned::new(session, socket)))
    }
}

fn authorization(node: &Node, identity: &Kubeconfig) -> anyhow::Result<Option<String>> {
    if let Some(token) = identity.token(node)? {
        return Ok(Some(format!("Bearer {token}")));
    }
    let name = identity.setting("user", "username");
    let password = identity.setting("user", "password").unwrap_or_default();
    Ok(name.map(|name| format!("Basic {}", BASE64.encode(format!("{name}:{password}")))))
}

impl Question {
    fn answer(self) -> Answer {
        self.answer.wait().unwrap_or(Err(NoReply::Silent))
    }

    pub fn wait(self) -> Answer {
        let server = self.server.clone();
        let answer = self.answer();
        SILENT.with_borrow_mut(|silent| {
            silent.retain(|known| *known != server);
            if matches!(answer, Err(NoReply::Silent)) {
                silent.push(server);
            }
        });
        answer
    }
}

impl Reply {
    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Whether the server knew who was asking, and its authorizer said no. One that knew nobody has refused the identity.
    pub fn is_denial(&self) -> bool {
        self.status == 403 && !self.body.contains("system:anonymous")
    }

    pub fn text(self) -> anyhow::Result<String> {
        anyhow::ensure!(self.is_ok(), "{}", self.complaint());
        Ok(self.body)
    }

    pub fn json(self) -> anyhow::Result<Value> {
        Ok(serde_json::from_str(&self.text()?)?)
    }

    /// The status and the server's own words, with secrets hidden.
    pub fn complaint(&self) -> String {
        let status: Value = serde_json::from_str(&self.body).unwrap_or_default();
        let words = status["message"].as_str().or(self.body.lines().next());
        let words: String = words.unwrap_or_default().chars().take(300).collect();
        secrets::text(&format!("it answers {}, {words}", self.status))
    }
}

impl NoReply {
    pub fn cannot_ask(why: impl fmt::Display) -> Self {
        Self::CannotAsk(format!("{why:#}"))
    }
}

impl From<io::Error> for NoReply {
    fn from(error: io::Error) -> Self {
        if let Some(of_tls) = error.get_ref().and_then(|inner| inner.downcast_ref()) {
            return tls::why_no_reply(of_tls);
        }
        match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => Self::Silent,
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
                Self::Unreachable("it closes the connection".into())
            }
            kind @ (ErrorKind::ConnectionRefused
            | ErrorKind::HostUnreachable
            | ErrorKind::NetworkUnreachable) => Self::Unreachable(kind.to_string()),
            _ => Self::cannot_ask(error),
        }
    }
}

impl From<ureq::Error> for NoReply {
    fn from(error: ureq::Error) -> Self {
        match error {
            ureq::Error::Io(error) => error.into(),
            ureq::Error::Protocol(_) => Self::Stranger,
            other => Self::cannot_ask(other),
        }
    }
}

#[cfg(test)]
mod tests;
