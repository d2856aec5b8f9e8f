//! The files that settings name: whether each is there, and holds what its daemon needs.

mod configs;
pub(super) mod kubeconfig;

pub(super) mod reader;
pub(super) mod table;

use std::path::Path;

use serde_json::Value as Json;

use self::kubeconfig::{CurrentContext, FIRST_TO_PARSE_AUTHORITIES};
use self::reader::{Checked, Defect, Effect, Reader};
use self::table::{Holds, NamedFile, Naming};
use super::{Basis, Check};
use crate::finding::{Fault, Finding};
use crate::node::{Node, pem};

pub const CHECK: Check = Check {
    id: "named-files",
    summary: "Find files that a setting names and its daemon cannot use",
    explanation: "A daemon exits if a file that it needs is missing, is a folder, or holds the wrong thing: no \
        certificate, the key of another certificate, a kubeconfig without a server, or a config file of the wrong \
        kind or apiVersion. A static pod sees only what its manifest mounts. Files that a daemon creates are not \
        missing, and no file's content is ever printed.",
    basis: Basis::Files,
    find,
};

/// The string under a key, or an empty one. Go takes `Kind` for `kind`.
pub(super) fn text<'a>(map: &'a Json, key: &str) -> &'a str {
    let in_another_case = || {
        let mut entries = map.as_object()?.iter();
        let (_, value) = entries.find(|(name, _)| name.eq_ignore_ascii_case(key))?;
        Some(value)
    };
    let value = map.get(key).or_else(in_another_case);
    value.and_then(Json::as_str).unwrap_or_default()
}

fn find(node: &Node) -> Vec<Finding> {
    let mut found = Vec::new();
    for file in table::named_files(node) {
        let mut report = |naming: &Naming, checked: Checked| {
            if let Err(defect) = checked {
                found.extend(finding(&file, naming, defect.at_most(file.effect)));
            }
        };
        let checked = check(&file);
        if file.is_kubelets_kubeconfig()
            && checked.is_err()
            && let Some(bootstrap) = bootstrap_kubeconfig(file.reader)
        {
            // The kubelet asks for new credentials, and writes its kubeconfig anew.
            report(&bootstrap, check_kubeconfig(file.reader, &bootstrap.path));
            continue;
        }
        report(&file.naming, checked);
        if let Some(key) = &file.key {
            report(key, check_key(&file, &key.path));
        }
    }
    found
}

/// For a report: a file that several settings name is one finding, with the others in its details.
pub fn once_for_each_file(found: Vec<Finding>) -> Vec<Finding> {
    let mut merged: Vec<Finding> = Vec::new();
    for finding in found {
        let first = merged
            .iter_mut()
            .find(|first| is_about_the_same_file(first, &finding));
        let Some(first) = first else {
            merged.push(finding);
            continue;
        };
        first.details.push(format!("also: {}", finding.located()));
        first.also_fatal_to.extend(finding.fatal_to);
    }
    merged
}

fn is_about_the_same_file(one: &Finding, other: &Finding) -> bool {
    fn defect(finding: &Finding) -> Option<(&str, &str)> {
        match &finding.fault {
            Fault::BadSetting { rule, value, .. } if finding.fatal_to.is_some() => {
                Some((rule, value))
            }
            _ => None,
        }
    }
    defect(one).is_some() && defect(one) == defect(other)
}

/// The kubelet's, if it is there.
pub(super) fn bootstrap_kubeconfig(reader: Reader) -> Option<Naming> {
    let naming = table::naming(reader, "bootstrap-kubeconfig")?;
    match reader.exists(&naming.path) {
        Err(defect) if defect.effect == Effect::Exits => None,
        _ => Some(naming),
    }
}

fn check_kubeconfig(reader: Reader, path: &Path) -> Checked {
    CurrentContext::read(reader, path)?.check()
}

fn check(file: &NamedFile) -> Checked {
    let reader = file.reader;
    let path = file.path();
    match file.holds {
        Holds::Anything => reader.bytes(path).map(drop),
        Holds::Folder => reader.exists(path),
        // kubeadm names this folder on workers too, and does not always create it.
        Holds::Manifests if path == Path::new("/etc/kubernetes/manifests") => Ok(()),
        Holds::Manifests => reader.exists(path),
        Holds::Log => reader.can_hold_log(path),
        Holds::Kubeconfig => check_kubeconfig(reader, path),
        Holds::Tokens => check_tokens(reader, path),
        Holds::Config(kind) => configs::check(reader, path, kind),
        Holds::PrivateKey => private_key(reader, path).map(drop),
        Holds::PublicKeys if pem::has_any_key(&reader.bytes(path)?) => Ok(()),
        Holds::PublicKeys => reader.lacks(path, "a PEM key or certificate"),
        Holds::Authorities
        | Holds::ClientAuthorities
        | Holds::LaxAuthorities
        | Holds::Certificate
        | Holds::LazyCertificate => check_certificates(file),
    }
}

fn check_certificates(file: &NamedFile) -> Checked {
    let bytes = file.reader.bytes(file.path())?;
    if !pem::certificates(&bytes).is_empty() {
        return Ok(());
    }
    let is_lenient_client =
        bytes.is_empty() || file.reader.minor() < Some(FIRST_TO_PARSE_AUTHORITIES);
    let effect = match file.holds {
        Holds::LaxAuthorities | Holds::LazyCertificate => Effect::Limps,
        Holds::ClientAuthorities if is_lenient_client => Effect::Limps,
        _ => Effect::Exits,
    };
    let failure = file.reader.lacks(file.path(), "a PEM certificate");
    failure.map_err(|defect| defect.at_most(effect))
}

fn private_key(reader: Reader, path: &Path) -> Checked<pem::PublicPart> {
    match pem::private_key(&reader.bytes(path)?) {
        Some(key) => Ok(key),
        None => reader.lacks(path, "a PEM private key without a passphrase"),
    }
}

fn check_key(certificate: &NamedFile, path: &Path) -> Checked {
    let reader = certificate.reader;
    reader.bytes(path)?;
    let effect = match certificate.holds {
        Holds::LazyCertificate => Effect::Limps,
        _ => Effect::Exits,
    };
    let key = private_key(reader, path).map_err(|defect| defect.at_most(effect))?;
    let chain = pem::certificates(&reader.bytes(certificate.path()).unwrap_or_default());
    if !chain.first().is_some_and(|own| own.key.differs_from(&key)) {
        return Ok(());
    }
    let what = format!(
        "does not match the certificate {} of --{}",
        reader.on_host(certificate.path()).display(),
        certificate.naming.setting
    );
    let remedy = "name the key that the certificate was issued for";
    let failure = reader.fail(path, "mismatch", &what, remedy);
    failure.map_err(|defect| defect.at_most(effect))
}

fn check_tokens(reader: Reader, path: &Path) -> Checked {
    let Some(line) = short_record(&reader.bytes(path)?) else {
        return Ok(());
    };
    let what = format!("has fewer than three columns on line {line}");
    let remedy = "write each line as token,user,uid; the file can have no comments";
    reader.fail(path, "columns", &what, remedy)
}

/// The line on which a record of a CSV file ends with fewer than three columns.
fn short_record(csv: &[u8]) -> Option<usize> {
    let mut commas = 0;
    let mut is_quoted = false;
    for (index, line) in String::from_utf8_lossy(csv).lines().enumerate() {
        for character in line.chars() {
            match character {
                '"' => is_quoted = !is_quoted,
                ',' if !is_quoted => commas += 1,
                _ => {}
            }
        }
        if is_quoted || line.is_empty() {
            continue;
        }
        if commas < 2 {
            return Some(index + 1);
        }
        commas = 0;
    }
    None
}

fn finding(file: &NamedFile, naming: &Naming, defect: Defect) -> Option<Finding> {
    let Reader { node, daemon } = file.reader;
    let component = daemon.component;
    let named = file.reader.on_host(&naming.path);
    // `revision-paths` reports the node's kubeconfigs that cannot be read.
    if defect.rule == "unreadable" && node.kubeconfig_paths().contains(&defect.path) {
        return None;
    }
    let is_flag = daemon.names().contains(&naming.setting) && !daemon.ignores_flag(naming.setting);
    let setting = match crate::kube::Field::of(component, naming.setting) {
        _ if is_flag => format!("--{}", naming.setting),
        Some(field) => field.path.into(),
        None => naming.setting.into(),
    };
    let mut problem = format!("{setting} names {}, which ", named.display());
    if defect.path != named {
        problem += &format!("needs {}, which ", defect.path.display());
    }
    problem += &defect.what;
    let finding = match defect.effect {
        Effect::NotJudged => return None,
        Effect::Unchecked => Finding::unchecked(&format!("{component}'s {setting}"), &defect.what)
            .if_read(node, component),
        Effect::Limps => {
            let problem = format!("{problem}, so {component} may start but not work as meant");
            Finding::note(problem, defect.remedy).if_read(node, component)
        }
        Effect::Exits => {
            let fault = Fault::BadSetting {
                component,
                setting: naming.setting.into(),
                rule: defect.rule,
                value: defect.path.display().to_string(),
            };
            Finding::manual(format!("{problem}, so {component} exits"), defect.remedy)
                .about(fault)
                .fatal(node, component)
        }
    };
    Some(finding.at(naming.place.clone()))
}

#[cfg(test)]
mod tests {
    use super::short_record;

    #[test]
    fn a_token_needs_three_columns() {
        assert_eq!(short_record(b""), None);
        assert_eq!(short_record(b"a,b,c\r\n\nd,e,f,\"g,\nh\"\n"), None);
        assert_eq!(short_record(b"a,b,c\n# note\n"), Some(2));
        assert_eq!(short_record(b"a,\"b,c\"\n"), Some(1));
    }
}
