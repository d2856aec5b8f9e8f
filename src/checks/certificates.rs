//! The dates of the certificates that the daemons use, and the names in the API server's.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::SystemTime;

use super::named_files::kubeconfig::CurrentContext;
use super::named_files::reader::Reader;
use super::named_files::table::{self, Holds, NamedFile};
use super::named_files::{bootstrap_kubeconfig, text};
use super::{Basis, Check, kubelet_certificate};
use crate::finding::{Fault, Finding};
use crate::kube::Component;
use crate::node::{Certificate, Endpoint, Node, pem};
use crate::syntax::Place;

pub const CHECK: Check = Check {
    id: "certificates",
    summary: "Find certificates that have expired, or that lack an address which is dialled",
    explanation: "Every certificate that a setting or a kubeconfig names must be valid now. One that ends within 30 \
        days is a note, unless the kubelet renews it. A bundle of authorities needs one valid member. The API \
        server's certificate must also cover each address at which this node's kubeconfigs dial it.",
    basis: Basis::Files,
    find,
};

const DAY: u64 = 24 * 60 * 60;
const NOTICE: u64 = 30 * DAY;
/// Clocks differ, and a new certificate is often valid from the second of its issue.
const CLOCK_SKEW: u64 = 5 * 60;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Validity {
    Valid,
    EndsSoon { days: std::cmp::Reverse<u64> },
    NotYet,
    Expired { days: u64 },
}

fn validity(dates: &RangeInclusive<u64>, now: u64) -> Validity {
    let end = *dates.end();
    if now > end {
        Validity::Expired {
            days: (now - end) / DAY,
        }
    } else if now + CLOCK_SKEW < *dates.start() {
        Validity::NotYet
    } else if end - now <= NOTICE {
        Validity::EndsSoon {
            days: std::cmp::Reverse((end - now).div_ceil(DAY)),
        }
    } else {
        Validity::Valid
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Usage {
    /// Any one of them may do.
    Authorities,
    /// The first of a chain.
    Identity,
}

/// A certificate or a bundle that a daemon uses.
struct InUse {
    /// The file, or the part of a kubeconfig.
    name: String,
    pem: Rc<[u8]>,
    usage: Usage,
}

impl InUse {
    fn validity(&self, now: u64) -> Option<Validity> {
        let certificates = pem::certificates(&self.pem);
        let mut each = certificates
            .iter()
            .map(|certificate| match &certificate.valid {
                Some(dates) => validity(dates, now),
                None => Validity::Valid,
            });
        match self.usage {
            Usage::Authorities => each.min(),
            Usage::Identity => each.next(),
        }
    }

    fn end(&self) -> Option<u64> {
        let certificates = pem::certificates(&self.pem);
        let mut each = certificates
            .iter()
            .map(|certificate| Some(*certificate.valid.as_ref()?.end()));
        match self.usage {
            Usage::Authorities => each.max()?,
            Usage::Identity => each.next()?,
        }
    }
}

/// When the first certificate ends that a person must issue again, in seconds since 1970.
pub fn first_expiry(node: &Node) -> Option<u64> {
    let files = files_in_use(node);
    let mut ends = Vec::new();
    for file in &files {
        let is_read = file.reader.daemon.component.runs_on(node.role);
        if !is_read && file.naming.setting != NO_SETTING {
            continue;
        }
        if file.holds != Holds::Kubeconfig {
            ends.extend(in_file(file).and_then(|certificate| certificate.end()));
        } else if let Ok(context) = CurrentContext::read(file.reader, file.path()) {
            for certificate in in_kubeconfig(file, &context) {
                let is_kubelets_own =
                    file.is_kubelets_kubeconfig() && certificate.usage == Usage::Identity;
                if !is_kubelets_own || renewal(file.reader) == Renewal::ByHand {
                    ends.extend(certificate.end());
                }
            }
        }
    }
    ends.into_iter().min()
}

fn find(node: &Node) -> Vec<Finding> {
    let now = SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs();
    let files = files_in_use(node);
    let serving = ServingCertificate::among(&files);
    let mut found = Vec::from_iter(kubelet_certificate::uncovered(&files));
    let mut seen: Vec<String> = Vec::new();
    for file in &files {
        let mut in_use = Vec::new();
        if file.holds == Holds::Kubeconfig {
            let Ok(context) = CurrentContext::read(file.reader, file.path()) else {
                continue;
            };
            in_use = in_kubeconfig(file, &context);
            let name = file.path().display().to_string();
            if let Some(serving) = &serving
                && !seen.contains(&name)
            {
                found.extend(serving.uncovered(file, &context));
                seen.push(name);
            }
        } else {
            in_use.extend(in_file(file));
        }
        for certificate in in_use {
            if !seen.contains(&certificate.name) {
                found.extend(out_of_date(file, &certificate, now));
                seen.push(certificate.name);
            }
        }
    }
    found
}

fn files_in_use(node: &Node) -> Vec<NamedFile<'_>> {
    let mut files = table::named_files(node);
    files.extend(admin_kubeconfigs(&files));
    files.extend(kubelet_certificate::in_its_folder(node));
    files
}

const NO_SETTING: &str = "the administrator's kubeconfig";

/// No daemon reads them, so they go with the API server, and are read on the host.
fn admin_kubeconfigs<'a>(files: &[NamedFile<'a>]) -> Vec<NamedFile<'a>> {
    let on_host = files
        .iter()
        .find(|file| !file.reader.daemon.is_static_pod());
    let Some(NamedFile { reader, effect, .. }) = on_host else {
        return Vec::new();
    };
    if !Component::ApiServer.runs_on(reader.node.role) {
        return Vec::new();
    }
    let file = |path: &PathBuf| NamedFile {
        reader: *reader,
        naming: table::Naming {
            setting: NO_SETTING,
            place: Place::file(path),
            path: path.clone(),
        },
        holds: Holds::Kubeconfig,
        effect: *effect,
        key: None,
    };
    reader
        .node
        .profile
        .admin_kubeconfigs
        .iter()
        .map(file)
        .collect()
}

fn in_file(file: &NamedFile) -> Option<InUse> {
    let usage = match file.holds {
        Holds::Authorities | Holds::ClientAuthorities | Holds::LaxAuthorities => Usage::Authorities,
        Holds::Certificate | Holds::LazyCertificate => Usage::Identity,
        _ => return None,
    };
    Some(InUse {
        name: file.reader.on_host(file.path()).display().to_string(),
        pem: file.reader.bytes(file.path()).ok()?,
        usage,
    })
}

fn in_kubeconfig(file: &NamedFile, context: &CurrentContext) -> Vec<InUse> {
    let mut in_use = Vec::new();
    for (section, key, usage) in [
        (
            &context.cluster,
            "certificate-authority",
            Usage::Authorities,
        ),
        (&context.user, "client-certificate", Usage::Identity),
    ] {
        let Ok(Some(credential)) = context.credential(section, key) else {
            continue;
        };
        let name = match &credential.file {
            Some(own) => file.reader.on_host(own).display().to_string(),
            None => format!(
                "the {key}-data of {}",
                file.reader.on_host(file.path()).display()
            ),
        };
        in_use.push(InUse {
            name,
            pem: credential.pem,
            usage,
        });
    }
    in_use
}

/// What becomes of the kubelet's client certificate.
#[derive(Clone, Copy, PartialEq)]
enum Renewal {
    ByHand,
    /// The kubelet renews it before its end.
    Rotated,
    /// The kubelet has another way in, whatever the dates.
    Replaced,
}

fn renewal(reader: Reader) -> Renewal {
    let daemon = reader.daemon;
    if bootstrap_kubeconfig(reader).is_some() {
        return Renewal::Replaced;
    }
    if table::switch(daemon, "rotate-certificates") != Some(true) {
        return Renewal::ByHand;
    }
    let folder = kubelet_certificate::folder(reader).path;
    // Only a kubelet that might have to bootstrap looks at the certificate in its kubeconfig first.
    if !table::is_set(daemon, "bootstrap-kubeconfig")
        && reader
            .exists(&folder.join("kubelet-client-current.pem"))
            .is_ok()
    {
        return Renewal::Replaced;
    }
    Renewal::Rotated
}

fn days(count: u64) -> String {
    match count {
        0 => "less than a day".into(),
        1 => "1 day".into(),
        _ => format!("{count} days"),
    }
}

fn out_of_date(file: &NamedFile, certificate: &InUse, now: u64) -> Option<Finding> {
    let Reader { node, daemon } = file.reader;
    let component = daemon.component;
    let name = &certificate.name;
    let validity = certificate.validity(now)?;
    if validity == Validity::Valid {
        return None;
    }
    let is_kubelets_own = file.is_kubelets_kubeconfig() && certificate.usage == Usage::Identity;
    let renewal = if is_kubelets_own {
        renewal(file.reader)
    } else {
        Renewal::ByHand
    };
    let with_command = |remedy: &str| match &node.profile.renew_command {
        Some(command) if certificate.usage == Usage::Identity => {
            format!(
                "{remedy}; `{command}` renews those that {} has issued",
                node.profile.name
            )
        }
        _ => remedy.to_owned(),
    };
    let (rule, problem, remedy) = match (validity, renewal) {
        (Validity::Valid, _)
        | (_, Renewal::Replaced)
        | (Validity::EndsSoon { .. }, Renewal::Rotated) => return None,
        (Validity::EndsSoon { days: left }, _) => {
            let problem = format!("{name} expires in {}", days(left.0));
            let note = Finding::note(problem, with_command("issue it again before then"));
            return Some(note.at(file.naming.place.clone()));
        }
        (Validity::NotYet, _) => (
            "not yet valid",
            format!("{name} is not valid yet"),
            "check this machine's clock, or issue it again",
        ),
        (Validity::Expired { days: past }, _) => (
            "expired",
            format!("{name} expired {} ago", days(past)),
            "issue it again, and restart the daemons that use it",
        ),
    };
    let remedy = with_command(remedy);
    let fault = Fault::of_setting(component, name, rule);
    let exits =
        is_kubelets_own && rule == "expired" && table::is_set(daemon, "bootstrap-kubeconfig");
    let finding = if exits {
        let problem =
            format!("{problem}, and the bootstrap kubeconfig is gone, so the kubelet exits");
        Finding::manual(problem, remedy).fatal(node, component)
    } else {
        let finding = Finding::manual(
            format!("{problem}, so connections that rest on it fail"),
            remedy,
        );
        match file.naming.setting {
            NO_SETTING => finding,
            _ => finding.if_read(node, component),
        }
    };
    Some(finding.about(fault).at(file.naming.place.clone()))
}

struct ServingCertificate<'a> {
    file: &'a NamedFile<'a>,
    certificate: Certificate,
}

impl<'a> ServingCertificate<'a> {
    /// The API server's, unless it picks among several.
    fn among(files: &'a [NamedFile<'a>]) -> Option<Self> {
        let file = files.iter().find(|file| {
            file.reader.daemon.component == Component::ApiServer
                && file.naming.setting == "tls-cert-file"
        })?;
        if file.reader.daemon.mentions("tls-sni-cert-key") {
            return None;
        }
        let pem = file.reader.bytes(file.path()).ok()?;
        let certificate = Certificate::from_pem(file.path(), &pem).ok()?;
        Some(Self { file, certificate })
    }

    fn uncovered(&self, kubeconfig: &NamedFile, context: &CurrentContext) -> Option<Finding> {
        let Reader { node, daemon } = self.file.reader;
        let url = text(&context.cluster, "server").strip_prefix("https://")?;
        let server: Endpoint = url.split('/').next()?.parse().ok()?;
        let is_own = |flag| daemon.value(flag).is_some_and(|own| own == server.host);
        let is_this_server = server.port == node.apiserver_port()
            && (server.is_loopback()
                || is_own("bind-address")
                || (daemon.advertises_own_address() && is_own("advertise-address")));
        let name = match text(&context.cluster, "tls-server-name") {
            "" => &server.host,
            name => name,
        };
        if !is_this_server
            || context.cluster["insecure-skip-tls-verify"] == true
            || kubeconfig.reader.daemon.value("master").is_some()
            || self.certificate.covers(name)
        {
            return None;
        }
        let dialler = kubeconfig.reader.on_host(kubeconfig.path());
        let problem = format!(
            "the certificate {} does not cover {name}, so {} cannot reach the API server",
            self.file.reader.on_host(self.file.path()).display(),
            dialler.display()
        );
        let remedy = format!("issue the certificate again with {name} among its names");
        let fault = Fault::BadSetting {
            component: daemon.component,
            setting: dialler.display().to_string(),
            rule: "not covered",
            value: name.into(),
        };
        let finding = Finding::manual(problem, remedy).if_read(node, daemon.component);
        Some(finding.about(fault).at(self.file.naming.place.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_dates_decide() {
        let on_day = |day| validity(&(10 * DAY..=100 * DAY), day * DAY);
        assert_eq!(on_day(9), Validity::NotYet);
        assert_eq!(on_day(69), Validity::Valid);
        assert!(matches!(on_day(70), Validity::EndsSoon { days } if days.0 == 30));
        assert_eq!(on_day(102), Validity::Expired { days: 2 });
    }
}
