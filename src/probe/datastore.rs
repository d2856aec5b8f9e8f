//! Questions to etcd, and to the other members of a datastore's cluster.

use std::time::Duration;

use anyhow::{Context, Result};

use super::http::{Client, NoReply, Question};
use super::sockets::{Greeting, Greetings};
use super::tls::ClientCertificate;
use super::{Liveness, Probe, Socket};
use crate::host::clock::Uptime;
use crate::host::processes::{self, RunningProcess};
use crate::kube::Component::{self, ApiServer, Etcd};
use crate::kube::{Dependency, go};
use crate::node::Endpoint;
use crate::syntax::args::items;

/// A member that is only out of space still works, and a restart does not help it.
pub(super) const ETCD_HEALTH: &str = "/health?exclude=NOSPACE";
/// A process that is younger may be only the latest of a crash loop.
const LIVELY_AGE: Duration = Duration::from_secs(15);

impl Probe<'_> {
    /// For where it says how it is. Nothing, if that is not on the network.
    pub(super) fn etcd_client(self) -> Option<Result<Client, NoReply>> {
        let node = self.0;
        node.daemon(Etcd).ok()?;
        let urls = node
            .flag(Etcd, "listen-metrics-urls")
            .or(node.flag(Etcd, "listen-client-urls"));
        let identities = [
            (ApiServer, "etcd-certfile", "etcd-keyfile"),
            (Etcd, "cert-file", "key-file"),
        ];
        self.client_for(
            urls.as_deref().unwrap_or("http://localhost:2379"),
            &identities,
        )
    }

    fn peer_client(self, urls: &str) -> Option<Result<Client, NoReply>> {
        self.client_for(urls, &[(Etcd, "peer-cert-file", "peer-key-file")])
    }

    /// With the first of these certificates and keys that can be read.
    fn client_for(
        self,
        urls: &str,
        identities: &[(Component, &str, &str)],
    ) -> Option<Result<Client, NoReply>> {
        let url = items(urls).find_map(go::server_url)?;
        let is_everywhere = url.address().is_some_and(|it| it.is_unspecified());
        let server = Endpoint::new(if is_everywhere { "127.0.0.1" } else { url.host }, url.port);
        if !url.is_https {
            return Some(Ok(Client::plain(&server)));
        }
        let read = |component, flag| {
            Some(
                self.0
                    .files
                    .peek(&self.0.path_flag(component, flag)?)
                    .ok()??
                    .to_vec(),
            )
        };
        let certificate = identities.iter().find_map(|&(component, chain, key)| {
            Some(ClientCertificate {
                chain: read(component, chain)?,
                key: read(component, key)?,
            })
        });
        Some(Client::with_certificate(&server, certificate))
    }

    /// Why the cluster would stop while this node's member restarts. Nothing for a dead member, or the only one.
    pub fn quorum_at_risk(self) -> Option<String> {
        let component = self
            .0
            .server_of(Dependency::Datastore)
            .filter(|_| self.0.files.disk.is_live())?
            .component;
        let others = match component {
            Etcd => self.other_etcd_voters(),
            _ => self.other_dqlite_voters(),
        };
        let others = match others {
            Ok(others) => others,
            Err(why) => {
                let is_lively = |it: &RunningProcess| {
                    !it.is_frozen && Uptime::now().since(it.started) > LIVELY_AGE
                };
                let is_up = processes::on_host_network(component.name())
                    .iter()
                    .any(is_lively);
                return is_up.then(|| format!("{component} is up, and its cluster's other members cannot be asked ({why:#})"));
            }
        };
        let voters = others.len() + 1;
        let answering = others.into_iter().filter(|answers| *answers).count();
        (voters > 1 && answering <= voters / 2).then(|| {
            format!("{component} is up, and without it only {answering} of its cluster's {voters} members would answer, which is no quorum")
        })
    }

    /// Whether each answers. Only the peer port lists them with or without a quorum.
    fn other_etcd_voters(self) -> Result<Vec<bool>> {
        let own_urls = self
            .0
            .flag(Etcd, "listen-peer-urls")
            .unwrap_or("http://localhost:2380".into());
        let own = self
            .peer_client(&own_urls)
            .context("its peer URL is not known")??;
        let members = own.get("/members")?.json()?;
        let members = members.as_array().context("it gave no list of them")?;
        if members.len() == 1 {
            return Ok(Vec::new());
        }
        let own_name = self.0.flag(Etcd, "name").unwrap_or("default".into());
        let itself = members
            .iter()
            .find(|it| it["name"] == own_name)
            .context("it is not in its own list")?;
        let mut questions = Vec::new();
        for member in members
            .iter()
            .filter(|it| *it != itself && it["isLearner"] != true && itself["isLearner"] != true)
        {
            let client = self.peer_client(member["peerURLs"][0].as_str().unwrap_or_default());
            questions.push(client.and_then(Result::ok).map(|it| it.ask("/version")));
        }
        let answers = |question: Option<Question>| {
            question.is_some_and(|it| it.wait().is_ok_and(|reply| reply.is_ok()))
        };
        Ok(questions.into_iter().map(answers).collect())
    }

    fn other_dqlite_voters(self) -> Result<Vec<bool>> {
        let own = self
            .0
            .dqlite_members("info.yaml")?
            .and_then(|mut it| it.pop())
            .context("info.yaml is missing")?;
        let mut voters = self
            .0
            .dqlite_members("cluster.yaml")?
            .context("cluster.yaml is missing")?;
        voters.retain(|it| it.is_voter);
        let is_a_voter = voters.iter().any(|it| it.address == own.address);
        if !is_a_voter || self.liveness_of(Dependency::Datastore).is_down() {
            return Ok(Vec::new());
        }
        let others = voters.into_iter().filter(|it| it.address != own.address);
        let greetings: Vec<Greetings> = others
            .map(|it| Greetings::send(&[Socket::Tcp(it.address)], Greeting::Knock))
            .collect();
        Ok(greetings
            .into_iter()
            .map(|it| it.liveness() == Liveness::Up)
            .collect())
    }
}
