//! The files of the node-local proxy. Only addresses, ports and checked host names are written into them.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};

use super::checks::Facts;
use super::own_files::leave_exactly;
use crate::finding::{Attention, Edit, Fault, Finding, Haproxy, LocalProxy, Purpose};
use crate::fixes::Context;
use crate::node::local_proxy::{
    self, ADDRESS_UNIT, AT_BOOT, CA, CLIENT, CONFIG, FOLDER, HAPROXY_UNIT,
};
use crate::node::{Endpoint, Node};
use crate::probe;

const HEADER: &str =
    "# Written by nodehooks from the apiserver settings. `hook repair` overwrites any edit.";
const HAPROXY: [&str; 3] = [
    "/usr/sbin/haproxy",
    "/usr/local/sbin/haproxy",
    "/usr/bin/haproxy",
];
/// What HAProxy 1.8 and systemd 219 accept, each with how nodehooks used to spell it.
const EARLIER_SPELLINGS: [(&str, &str); 5] = [
    ("log /dev/log daemon", "log stdout format short daemon"),
    ("expect rstatus ^(200|401)$", "expect status 200,401"),
    ("ExecStart=/usr/bin/env ip ", "ExecStart=ip "),
    ("ExecStop=-/usr/bin/env ip ", "ExecStop=-ip "),
    (
        "\n[Service]\nStartLimitInterval=0\n",
        "StartLimitIntervalSec=0\n\n[Service]\n",
    ),
];

pub struct Wanted {
    pub edits: Vec<Edit>,
    pub remedy: String,
}

pub fn removal(node: &Node) -> Result<Option<Finding>> {
    if !node.files.disk.exists(Path::new(AT_BOOT)) {
        return Ok(None);
    }
    let problem =
        "the node-local address and proxy are set up, but apiserver.backends is no longer set";
    let edits = leave_exactly::<Vec<u8>>(
        node,
        local_proxy::all_files(),
        &[],
        &Purpose::RemoveLocalProxy,
    )?;
    Ok(Some(
        Finding::change(problem, "take them away", edits)
            .about(Fault::UnwantedLocalProxy)
            .needing(Attention::Person),
    ))
}

pub fn files(
    node: &Node,
    context: &Context,
    facts: &Facts,
    notes: &mut Vec<Finding>,
) -> Result<Wanted> {
    let address = facts
        .address
        .context("apiserver.advertise-address is not set")?;
    let mut files = vec![(
        PathBuf::from(ADDRESS_UNIT),
        address_unit(address).into_bytes(),
    )];
    let address_service = local_proxy::address_service().unit;
    if facts.answers_locally() {
        files.push(at_boot(&address_service));
        return wanted(
            node,
            context,
            files,
            LocalProxy {
                address,
                haproxy: None,
            },
        );
    }

    let program = find_haproxy(node, notes)?;
    let listener = Endpoint::new(address, facts.port);
    let backends = context
        .settings
        .apiserver
        .backends
        .clone()
        .unwrap_or_default();
    let credentials = credentials(node)?;
    if credentials.client.is_none() {
        let problem = "the kubelet has no client certificate, so HAProxy's checks may not notice a frozen datastore";
        notes.push(Finding::note(problem, ""));
    }
    // By folder, because HAProxy is first asked about a copy in a temporary one.
    let contents = |folder: &Path| {
        let config = config(&listener, &backends, folder, &credentials);
        let mut contents = vec![(CONFIG, config.into_bytes()), (CA, credentials.ca.clone())];
        if let Some(client) = &credentials.client {
            contents.push((CLIENT, client.clone()));
        }
        contents
    };
    for (name, bytes) in contents(Path::new(FOLDER)) {
        files.push((Path::new(FOLDER).join(name), bytes));
    }
    files.push((HAPROXY_UNIT.into(), haproxy_unit(program).into_bytes()));
    let haproxy_service = local_proxy::haproxy_service().unit;
    files.push(at_boot(&format!("{address_service} {haproxy_service}")));

    let haproxy = Some(Haproxy {
        port: facts.port,
        backends: backends.clone(),
    });
    let wanted = wanted(node, context, files, LocalProxy { address, haproxy })?;
    if context.may_probe && !wanted.edits.is_empty() {
        probe::haproxy_accepts(Path::new(program), contents)?;
    }
    Ok(wanted)
}

fn wanted(
    node: &Node,
    context: &Context,
    files: Vec<(PathBuf, Vec<u8>)>,
    proxy: LocalProxy,
) -> Result<Wanted> {
    let purpose = Purpose::SetUpLocalProxy(proxy);
    let mut edits = leave_exactly(node, local_proxy::all_files(), &files, &purpose)?;
    if !context.force {
        edits.retain(|edit| !only_respells(node, edit));
    }
    Ok(Wanted {
        edits,
        remedy: purpose.to_string(),
    })
}

/// A file in the earlier spelling means the same, so it is no fault.
fn only_respells(node: &Node, edit: &Edit) -> bool {
    let Edit::File {
        path,
        content: Some(content),
        ..
    } = edit
    else {
        return false;
    };
    let mut earlier = String::from_utf8_lossy(content).into_owned();
    for (spelling, earlier_spelling) in EARLIER_SPELLINGS {
        earlier = earlier.replace(spelling, earlier_spelling);
    }
    node.files
        .require(path)
        .is_ok_and(|on_disk| *on_disk == *earlier.as_bytes())
}

fn at_boot(units: &str) -> (PathBuf, Vec<u8>) {
    let text = format!("{HEADER}\n[Unit]\nWants={units}\n");
    (AT_BOOT.into(), text.into_bytes())
}

fn find_haproxy(node: &Node, notes: &mut Vec<Finding>) -> Result<&'static str> {
    let disk = &node.files.disk;
    if let Some(path) = HAPROXY
        .into_iter()
        .find(|path| disk.exists(Path::new(path)))
    {
        return Ok(path);
    }
    if disk.is_live() {
        bail!("apiserver.backends needs HAProxy; install the haproxy package");
    }
    let problem = "HAProxy is missing from this file tree";
    notes.push(Finding::note(problem, "install the haproxy package"));
    Ok(HAPROXY[0])
}

struct Credentials {
    ca: Vec<u8>,
    /// The certificate and its key.
    client: Option<Vec<u8>>,
}

/// Copies, because HAProxy cannot read a kubeconfig, and must start even when nodehooks is gone.
fn credentials(node: &Node) -> Result<Credentials> {
    let kubeconfig = node
        .kubelet_kubeconfig()?
        .context("HAProxy's checks need the kubelet's kubeconfig; join first")?;
    let ca = kubeconfig.pem(node, "cluster", "certificate-authority")?;
    let ca = ca.with_context(|| {
        format!(
            "{} names no certificate authority for HAProxy",
            kubeconfig.path.display()
        )
    })?;
    let client = match (
        kubeconfig.pem(node, "user", "client-certificate")?,
        kubeconfig.pem(node, "user", "client-key")?,
    ) {
        (Some(certificate), Some(key)) if certificate == key => Some(key),
        (Some(certificate), Some(key)) => Some([certificate, key].join(&b'\n')),
        _ => None,
    };
    Ok(Credentials { ca, client })
}

fn config(
    listener: &Endpoint,
    backends: &[Endpoint],
    folder: &Path,
    credentials: &Credentials,
) -> String {
    let folder = folder.display();
    let certificate = if credentials.client.is_some() {
        format!(" crt {folder}/{CLIENT}")
    } else {
        String::new()
    };
    let servers: String = (1..)
        .zip(backends)
        .map(|(n, backend)| format!("    server apiserver{n} {backend}\n"))
        .collect();
    format!(
        "{HEADER}
global
    uid 65534
    gid 65534
    maxconn 8000
    log /dev/log daemon notice
    # After a reload the old process no longer checks its servers, so its watches must not live on.
    hard-stop-after 5m

defaults
    mode tcp
    log global
    option clitcpka
    option srvtcpka
    timeout connect 500ms
    timeout check 2s
    timeout client 4h
    timeout server 4h
    retries 3
    option redispatch 1

listen apiserver
    bind {listener}
    balance roundrobin
    option httpchk GET /readyz
    # 401 counts as up, so that an expired copy of the certificate does not take every server down.
    http-check expect rstatus ^(200|401)$
    default-server check check-ssl verify required ca-file {folder}/{CA}{certificate}
    default-server inter 1s fastinter 100ms downinter 1s fall 2 rise 1 on-marked-down shutdown-sessions
    default-server init-addr last,libc,none
{servers}"
    )
}

fn address_unit(address: IpAddr) -> String {
    let (length, scope) = if address.is_ipv4() {
        (32, " scope host")
    } else {
        (128, " nodad")
    };
    format!(
        "{HEADER}
[Unit]
Description=The API server's advertise address on lo
Before=network.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/bin/env ip address replace {address}/{length} dev lo{scope}
ExecStop=-/usr/bin/env ip address delete {address}/{length} dev lo
"
    )
}

fn haproxy_unit(haproxy: &str) -> String {
    let address = local_proxy::address_service().unit;
    format!(
        "{HEADER}
[Unit]
Description=HAProxy in front of the Kubernetes API servers
Wants={address} network-online.target
After={address} network-online.target

[Service]
StartLimitInterval=0
Type=notify
ExecStart={haproxy} -Ws -f {FOLDER}/{CONFIG}
ExecReload={haproxy} -c -q -f {FOLDER}/{CONFIG}
ExecReload=/bin/sh -c 'kill -USR2 $MAINPID'
KillMode=mixed
SuccessExitStatus=143
Restart=always
RestartSec=1
"
    )
}
