//! One call of the distribution's own kubectl, to which all TLS is left.

use std::cell::RefCell;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use super::sockets::Asked;
use crate::host::command::{self, Output};
use crate::node::{Endpoint, Kubeconfig, Node};

const TIME_LIMIT_SECONDS: u64 = 6;

thread_local! {
    /// What `hook check` was told when it asked its questions at once. Other runs change the node, so they keep nothing.
    static KNOWN: RefCell<Vec<KnownAnswer>> = const { RefCell::new(Vec::new()) };
}

struct KnownAnswer {
    server: Endpoint,
    arguments: Vec<String>,
    output: Output,
}

/// A call that is under way.
pub struct StartedKubectl {
    server: Endpoint,
    arguments: Vec<String>,
    output: Asked<Result<Output>>,
}

impl StartedKubectl {
    /// Keeps the answer, so that the fixes neither ask again nor wait for a silent server once more.
    pub fn wait(self) -> Result<Output> {
        let output = self.output.wait().context("kubectl did not finish")??;
        KNOWN.with_borrow_mut(|known| {
            known.retain(|earlier| earlier.server != self.server || earlier.output.succeeded());
            known.push(KnownAnswer {
                server: self.server,
                arguments: self.arguments,
                output: output.clone(),
            });
        });
        Ok(output)
    }
}

pub struct Kubectl<'a> {
    node: &'a Node,
    server: Endpoint,
    /// Who asks, and which server.
    options: Vec<String>,
    arguments: Vec<String>,
    proxy: Option<String>,
}

impl<'a> Kubectl<'a> {
    fn new(node: &'a Node, kubeconfig: &Path, server: &Endpoint) -> Self {
        Self {
            node,
            server: server.clone(),
            options: vec![
                format!("--kubeconfig={}", kubeconfig.display()),
                "--request-timeout=2s".into(),
            ],
            arguments: Vec::new(),
            proxy: None,
        }
    }

    /// Sends no credentials, so the server need not be verified.
    pub fn anonymous(node: &'a Node, server: &Endpoint) -> Self {
        // Without a user name kubectl would prompt for one.
        Self::new(node, Path::new("/dev/null"), server).options([
            "--server",
            &server.url(),
            "--insecure-skip-tls-verify",
            "--username=none",
        ])
    }

    pub fn as_user(node: &'a Node, identity: &Kubeconfig) -> Result<Self> {
        if identity.runs_a_program() {
            let trusted = node.files.disk.trust(&identity.path);
            trusted.context("its credentials come from a program")?;
        }
        Ok(Self::new(node, &identity.path, &identity.server))
    }

    /// With this kubeconfig, as if its server were `server`.
    pub fn as_user_at(node: &'a Node, identity: &Kubeconfig, server: &Endpoint) -> Result<Self> {
        let mut kubectl = Self::as_user(node, identity)?;
        kubectl.server = server.clone();
        // kubectl reads the file on disk, which may not be the one that this node has in mind.
        let changes = node.files.changes();
        let is_edited = changes.iter().any(|change| change.path == identity.path);
        if *server == identity.server && !is_edited {
            return Ok(kubectl);
        }
        let kubectl = kubectl.options(["--server", &server.url()]);
        // --server discards the file's own server name.
        Ok(match identity.tls_server_name() {
            Some(name) => kubectl.options(["--tls-server-name", name]),
            None => kubectl,
        })
    }

    /// As the administrator, to this node's own API server.
    pub fn as_admin(node: &'a Node) -> Result<Self> {
        let admin = node.admin_kubeconfig()?;
        let admin = admin.context("this node has no admin kubeconfig")?;
        Self::as_user_at(node, &admin, &node.local_apiserver()?)
    }

    fn options<'w>(mut self, words: impl IntoIterator<Item = &'w str>) -> Self {
        self.options.extend(words.into_iter().map(str::to_owned));
        self
    }

    pub fn args<'w>(mut self, words: impl IntoIterator<Item = &'w str>) -> Self {
        self.arguments.extend(words.into_iter().map(str::to_owned));
        self
    }

    pub fn get(self, path: &str) -> Self {
        self.args(["get", "--raw", path])
    }

    pub fn through_proxy(mut self, url: String) -> Self {
        self.proxy = Some(url);
        self
    }

    /// How it ended, whether well or not.
    pub fn run(self) -> Result<Output> {
        if let Some(output) = self.known_answer() {
            return Ok(output);
        }
        let words = self.arguments.iter().chain(&self.options);
        let words: Vec<&str> = words.map(String::as_str).collect();
        let mut env = Vec::new();
        if let Some(proxy) = &self.proxy {
            env.push(("HTTPS_PROXY", proxy.as_str()));
        }
        command::run_with(&self.node.profile.kubectl, &words, &env, TIME_LIMIT_SECONDS)
    }

    pub fn start(self) -> StartedKubectl {
        let program = self.node.profile.kubectl.clone();
        let words = [&self.arguments[..], &self.options[..]].concat();
        let call = move || {
            let words: Vec<&str> = words.iter().map(String::as_str).collect();
            command::run(program, &words, TIME_LIMIT_SECONDS)
        };
        StartedKubectl {
            server: self.server,
            arguments: self.arguments,
            output: Asked::start(Duration::from_secs(TIME_LIMIT_SECONDS + 1), call),
        }
    }

    fn known_answer(&self) -> Option<Output> {
        // Behind the proxy is a kubelet.
        if self.proxy.is_some() {
            return None;
        }
        let applies = |known: &&KnownAnswer| {
            let answers_this = known.output.succeeded() && known.arguments == self.arguments;
            known.server == self.server && (answers_this || is_silence(&known.output))
        };
        KNOWN.with_borrow(|known| Some(known.iter().rfind(applies)?.output.clone()))
    }

    /// What it printed, if it succeeded.
    pub fn read(self) -> Result<String> {
        let output = self.run()?;
        anyhow::ensure!(output.succeeded(), "{}", output.last_error());
        Ok(output.stdout)
    }
}

/// Whether the server knew who was asking, and its authorizer said no. One that knew nobody has refused the identity.
pub fn is_denial(stderr: &str) -> bool {
    stderr.contains("(Forbidden)") && !stderr.contains("system:anonymous")
}

/// Whether no server answered at all.
pub fn is_silence(output: &Output) -> bool {
    const SIGNS: [&str; 3] = [
        "The connection to the server",
        "Unable to connect to the server",
        "Client.Timeout",
    ];
    let said = &output.stderr;
    let is_about_tls = said.contains("x509") || said.contains("tls: ");
    !output.succeeded() && !is_about_tls && SIGNS.iter().any(|sign| said.contains(sign))
}

#[cfg(test)]
mod tests {
    use super::is_denial;

    #[test]
    fn only_a_known_identity_is_denied() {
        let forbidden =
            |user| format!("Error from server (Forbidden): Forbidden (user={user}, verb=get)");
        assert!(is_denial(&forbidden("system:node:w1")));
        assert!(!is_denial(&forbidden("system:anonymous")));
        assert!(!is_denial(
            "error: You must be logged in to the server (Unauthorized)"
        ));
    }
}
