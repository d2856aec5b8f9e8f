//! The other places where a manifest says where its component listens. The kubelet kills a container whose probes are
//! left behind.

use std::cmp::Reverse;
use std::net::{IpAddr, SocketAddr};

use anyhow::{Result, bail};

use super::Manifest;
use crate::syntax::Place;
use crate::syntax::yaml::{self, Scalar, Yaml};

const PROBES: [&str; 3] = ["livenessProbe", "readinessProbe", "startupProbe"];
const ENDPOINT_ANNOTATION: &str = "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint";

/// Where the flags make a component listen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listener {
    /// Nothing, if it is not known or nothing is served.
    pub port: Option<u16>,
    /// Nothing, if it listens on every address.
    pub bound: Option<IpAddr>,
    pub advertised: Option<IpAddr>,
}

/// A probe that the kubelet makes with a GET.
pub struct HttpProbe<'a> {
    /// Its key, such as `livenessProbe`.
    pub name: &'static str,
    pub place: Place,
    pub host: Option<&'a str>,
    pub port: Option<u16>,
    pub path: &'a str,
    pub is_https: bool,
    pub has_headers: bool,
}

impl HttpProbe<'_> {
    /// Whether the kubelet kills the container when it fails.
    pub fn kills(&self) -> bool {
        self.name != "readinessProbe"
    }
}

type ScalarChange<'a> = (&'a Scalar, String);

impl Manifest {
    pub fn http_probes(&self) -> Vec<HttpProbe<'_>> {
        let mut probes = Vec::new();
        for name in PROBES {
            let request = self.container().at(&[name, "httpGet"]);
            let Some(port) = request.at(&["port"]).scalar() else {
                continue;
            };
            probes.push(HttpProbe {
                name,
                place: self.place_of(request),
                host: request.at(&["host"]).text(),
                port: self.port_number(port),
                path: request.at(&["path"]).text().unwrap_or("/"),
                is_https: request.at(&["scheme"]).text() == Some("HTTPS"),
                has_headers: !request.at(&["httpHeaders"]).items().is_empty(),
            });
        }
        probes
    }

    /// The manifest in which whatever pointed at `old` points at `new`.
    pub fn with_probes_moved(&self, old: Listener, new: Listener) -> Result<Self> {
        let container = self.container();
        let mut ports = Vec::new();
        let mut changes = Vec::new();
        for declared in container.at(&["ports"]).items() {
            ports.extend(declared.at(&["containerPort"]).scalar());
            ports.extend(declared.at(&["hostPort"]).scalar());
        }
        for name in PROBES {
            let probe = container.at(&[name]);
            if !probe.at(&["exec"]).is_null() {
                self.check_command_probe(probe, old, new)?;
            }
            for target in [probe.at(&["httpGet"]), probe.at(&["tcpSocket"])] {
                let Some(port) = target.at(&["port"]).scalar() else {
                    continue;
                };
                if old.port.is_none() && new.port.is_some() && self.port_number(port) != new.port {
                    bail!(
                        "{}: the probe cannot follow a port that was not known; edit both by hand",
                        self.place(port)
                    );
                }
                if self.port_number(port) == old.port {
                    ports.push(port);
                    changes.extend(self.moved_host(target, old, new)?);
                }
            }
        }
        for port in ports {
            if old.port == new.port || old.port.is_none() || port.text.parse().ok() != old.port {
                continue;
            }
            let Some(new_port) = new.port else {
                bail!(
                    "{}: the pod's probes would have no port to ask, and the kubelet would kill it; give a port \
                     from 1 to 65535",
                    self.place(port)
                );
            };
            changes.push((port, new_port.to_string()));
        }
        changes.extend(self.moved_annotation(old, new));
        // One at a time, so that a port stays a number when an IPv6 address needs quotes. Going backwards keeps the
        // earlier ones in their places.
        changes.sort_by_cached_key(|(scalar, _)| Reverse(scalar.span.start));
        let mut bytes = self.bytes.to_vec();
        for change in changes {
            bytes = yaml::replace(&self.path, &bytes, &[change])?;
        }
        Self::parse(&self.path, bytes.into(), self.name)
    }

    /// A probe gives its port by number, or by the name of one that the container declares.
    fn port_number(&self, port: &Scalar) -> Option<u16> {
        let declared = self.container().at(&["ports"]).items();
        let is_named = |entry: &&Yaml| entry.at(&["name"]).text() == Some(&port.text);
        match declared.iter().find(is_named) {
            Some(entry) => entry.at(&["containerPort"]).text()?.parse().ok(),
            None => port.text.parse().ok(),
        }
    }

    fn check_command_probe(&self, probe: &Yaml, old: Listener, new: Listener) -> Result<()> {
        let may_be_lost = old.port != new.port || (old.bound != new.bound && new.bound.is_some());
        if may_be_lost {
            bail!(
                "{}: the probe runs a command, which cannot be moved with the port or the address; edit both by hand",
                self.place_of(probe)
            );
        }
        Ok(())
    }

    fn moved_host<'a>(
        &self,
        target: &'a Yaml,
        old: Listener,
        new: Listener,
    ) -> Result<Option<ScalarChange<'a>>> {
        let is_bound_anew = new.bound.is_some() && new.bound != old.bound;
        let Some(host) = target.at(&["host"]).scalar() else {
            if is_bound_anew {
                bail!(
                    "{}: the probe names no host, so it cannot follow --bind-address; give it one by hand",
                    self.place_of(target)
                );
            }
            return Ok(None);
        };
        let address: Option<IpAddr> = host.text.parse().ok();
        let followed_old = address.is_some() && address == old.bound.or(old.advertised);
        let wanted = new.bound.or(new.advertised);
        match wanted {
            Some(wanted) if (is_bound_anew || followed_old) && address != Some(wanted) => {
                Ok(Some((host, wanted.to_string())))
            }
            _ => Ok(None),
        }
    }

    /// kubeadm reads this node's endpoint from there when it upgrades.
    fn moved_annotation(&self, old: Listener, new: Listener) -> Option<ScalarChange<'_>> {
        let annotations = self.document.at(&["metadata", "annotations"]);
        let annotation = annotations.at(&[ENDPOINT_ANNOTATION]).scalar()?;
        let written: SocketAddr = annotation.text.parse().ok()?;
        let mut endpoint = written;
        if old.advertised != new.advertised {
            endpoint.set_ip(new.advertised.unwrap_or(written.ip()));
        }
        if old.port != new.port {
            endpoint.set_port(new.port.unwrap_or(written.port()));
        }
        if endpoint == written {
            return None;
        }
        Some((annotation, endpoint.to_string()))
    }
}
