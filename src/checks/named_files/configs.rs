//! The API server's config files and the kubelet's credential providers: their kinds, versions and essentials.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value as Json;

use super::reader::{Checked, Effect, Reader};
use super::table::naming;
use super::text;
use crate::kube::{Minor, NEWEST};

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum ConfigKind {
    Admission,
    AuditPolicy,
    Authentication,
    Authorization,
    CredentialProviders,
    Egress,
    Encryption,
    Tracing,
}

const STILL: u8 = u8::MAX;

/// Each kind's versions, oldest first, with the first and the last minor that has it.
#[rustfmt::skip]
const VERSIONS: [(ConfigKind, &str, u8, u8); 20] = [
    (ConfigKind::Admission, "apiserver.k8s.io/v1alpha1", 0, STILL),
    (ConfigKind::Admission, "apiserver.config.k8s.io/v1", 0, STILL),
    (ConfigKind::AuditPolicy, "audit.k8s.io/v1alpha1", 0, 23),
    (ConfigKind::AuditPolicy, "audit.k8s.io/v1beta1", 0, 23),
    (ConfigKind::AuditPolicy, "audit.k8s.io/v1", 0, STILL),
    (ConfigKind::Authentication, "apiserver.config.k8s.io/v1alpha1", 0, STILL),
    (ConfigKind::Authentication, "apiserver.config.k8s.io/v1beta1", 30, STILL),
    (ConfigKind::Authentication, "apiserver.config.k8s.io/v1", 34, STILL),
    (ConfigKind::Authorization, "apiserver.config.k8s.io/v1alpha1", 0, STILL),
    (ConfigKind::Authorization, "apiserver.config.k8s.io/v1beta1", 30, STILL),
    (ConfigKind::Authorization, "apiserver.config.k8s.io/v1", 32, STILL),
    (ConfigKind::CredentialProviders, "kubelet.config.k8s.io/v1alpha1", 0, STILL),
    (ConfigKind::CredentialProviders, "kubelet.config.k8s.io/v1beta1", 24, STILL),
    (ConfigKind::CredentialProviders, "kubelet.config.k8s.io/v1", 26, STILL),
    (ConfigKind::Egress, "apiserver.k8s.io/v1alpha1", 0, STILL),
    (ConfigKind::Egress, "apiserver.k8s.io/v1beta1", 0, STILL),
    (ConfigKind::Encryption, "apiserver.config.k8s.io/v1", 0, STILL),
    (ConfigKind::Tracing, "apiserver.config.k8s.io/v1alpha1", 0, STILL),
    (ConfigKind::Tracing, "apiserver.config.k8s.io/v1beta1", 27, STILL),
    (ConfigKind::Tracing, "apiserver.config.k8s.io/v1", 34, STILL),
];

impl ConfigKind {
    fn name(self) -> &'static str {
        match self {
            Self::Admission => "AdmissionConfiguration",
            Self::AuditPolicy => "Policy",
            Self::Authentication => "AuthenticationConfiguration",
            Self::Authorization => "AuthorizationConfiguration",
            Self::CredentialProviders => "CredentialProviderConfig",
            Self::Egress => "EgressSelectorConfiguration",
            Self::Encryption => "EncryptionConfiguration",
            Self::Tracing => "TracingConfiguration",
        }
    }

    /// Without a minor, those of any.
    fn versions(self, minor: Option<Minor>) -> Vec<&'static str> {
        let mut versions = Vec::new();
        for (kind, version, first, last) in VERSIONS {
            if kind == self && minor.is_none_or(|Minor(minor)| (first..=last).contains(&minor)) {
                versions.push(version);
            }
        }
        versions
    }

    /// Whether the file is in one of the older forms that the daemon still takes.
    fn is_older_form(self, root: &Json) -> bool {
        match self {
            Self::Admission => ["imagePolicy", "podNodeSelectorPluginConfig"]
                .iter()
                .any(|key| root.get(key).is_some()),
            Self::Encryption => text(root, "kind") == "EncryptionConfig",
            // Its reader fills in what is left out.
            Self::Tracing => {
                matches!(text(root, "kind"), "" | "TracingConfiguration")
                    && text(root, "apiVersion").is_empty()
            }
            _ => false,
        }
    }
}

pub fn check(reader: Reader, path: &Path, kind: ConfigKind) -> Checked {
    let minor = reader.minor();
    let may_be_folder = minor.is_none_or(|minor| minor >= Minor(34));
    if kind == ConfigKind::CredentialProviders && may_be_folder && reader.is_folder(path) {
        return Ok(());
    }
    let root = reader.document(path)?.root.to_json();
    if kind.is_older_form(&root) {
        return Ok(());
    }
    let written_kind = text(&root, "kind");
    let may_omit_kind = matches!(kind, ConfigKind::AuditPolicy | ConfigKind::Tracing);
    if written_kind != kind.name() && !(may_omit_kind && written_kind.is_empty() && !root.is_null())
    {
        return reader.lacks(path, &format!("`kind: {}`", kind.name()));
    }
    let versions = kind.versions(minor);
    if !versions.contains(&text(&root, "apiVersion")) {
        let newest = versions.last().copied().unwrap_or_default();
        let written = kind
            .versions(None)
            .into_iter()
            .find(|it| *it == text(&root, "apiVersion"));
        let what = &match written {
            Some(gone) => format!("has the apiVersion {gone}, which this version does not read"),
            None => "has no apiVersion that this version reads".into(),
        };
        let remedy = format!("write `apiVersion: {newest}` in it");
        let is_covered = minor.is_some_and(|minor| minor <= NEWEST);
        let effect = if is_covered {
            Effect::Exits
        } else {
            Effect::Limps
        };
        let failure = reader.fail(path, "apiVersion", what, &remedy);
        return failure.map_err(|defect| defect.at_most(effect));
    }
    let flaw = match kind {
        ConfigKind::AuditPolicy => audit_flaw(&root),
        ConfigKind::Encryption => encryption_flaw(&root),
        ConfigKind::Authorization if list(&root, "authorizers").is_empty() => {
            Some(("has no authorizers", "list at least one"))
        }
        ConfigKind::Admission => return admission_plugins(reader, path, &root),
        ConfigKind::CredentialProviders => return credential_providers(reader, path, &root),
        _ => None,
    };
    match flaw {
        Some((what, remedy)) => reader.fail(path, what, what, remedy),
        None => Ok(()),
    }
}

fn list<'a>(map: &'a Json, key: &str) -> &'a [Json] {
    map[key].as_array().map_or(&[], Vec::as_slice)
}

/// What is wrong, and the remedy.
type Flaw = (&'static str, &'static str);

fn audit_flaw(policy: &Json) -> Option<Flaw> {
    const LEVELS: [&str; 4] = ["None", "Metadata", "Request", "RequestResponse"];
    const STAGES: [&str; 4] = [
        "RequestReceived",
        "ResponseStarted",
        "ResponseComplete",
        "Panic",
    ];
    let rules = list(policy, "rules");
    if rules.is_empty() {
        return Some(("has no rules", "add one, such as `- level: Metadata`"));
    }
    if rules
        .iter()
        .any(|rule| !LEVELS.contains(&text(rule, "level")))
    {
        let remedy = "give each rule None, Metadata, Request or RequestResponse";
        return Some(("has a rule without a valid level", remedy));
    }
    let mut stages = rules
        .iter()
        .chain([policy])
        .flat_map(|part| list(part, "omitStages"));
    if stages.any(|stage| !STAGES.contains(&stage.as_str().unwrap_or_default())) {
        let remedy = "write RequestReceived, ResponseStarted, ResponseComplete or Panic";
        return Some(("has an unknown stage in omitStages", remedy));
    }
    None
}

fn encryption_flaw(config: &Json) -> Option<Flaw> {
    const KEY_LENGTHS: [(&str, &[usize]); 3] = [
        ("aescbc", &[16, 24, 32]),
        ("aesgcm", &[16, 24, 32]),
        ("secretbox", &[32]),
    ];
    let resources = list(config, "resources").iter();
    for provider in resources.flat_map(|resource| list(resource, "providers")) {
        for (cipher, lengths) in KEY_LENGTHS {
            for key in list(&provider[cipher], "keys") {
                let secret = STANDARD.decode(text(key, "secret").replace(['\r', '\n'], ""));
                let is_usable = match secret {
                    Ok(secret) => lengths.contains(&secret.len()),
                    // Go disregards the spare bits of the last digit.
                    Err(why) => matches!(why, base64::DecodeError::InvalidLastSymbol { .. }),
                };
                if !is_usable {
                    let remedy = "give each key 32 bytes, in base64";
                    return Some(("has a key of the wrong length, or not in base64", remedy));
                }
            }
        }
    }
    None
}

/// A plugin's own file is read only if the plugin is on.
fn admission_plugins(reader: Reader, path: &Path, config: &Json) -> Checked {
    let named_in = |flag: &str, name: &str| {
        let plugins = reader.daemon.value(flag).unwrap_or_default();
        plugins.split(',').any(|plugin| plugin == name)
    };
    for plugin in list(config, "plugins") {
        let name = text(plugin, "name");
        let file = text(plugin, "path");
        let is_on_by_default = name == "PodSecurity" && reader.minor() >= Some(Minor(23));
        let is_on = named_in("enable-admission-plugins", name)
            || (is_on_by_default && !named_in("disable-admission-plugins", name));
        if is_on && !file.is_empty() && plugin["configuration"].is_null() {
            reader.bytes(&path.with_file_name("").join(file))?;
        }
    }
    Ok(())
}

fn credential_providers(reader: Reader, path: &Path, config: &Json) -> Checked {
    let providers = list(config, "providers");
    if providers.is_empty() {
        return reader.fail(path, "providers", "has no providers", "list at least one");
    }
    if let Some(folder) = naming(reader, "image-credential-provider-bin-dir")
        && reader.is_folder(&folder.path)
    {
        for provider in providers {
            reader.exists(&folder.path.join(text(provider, "name")))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_follow_the_track() {
        let audit = |minor| ConfigKind::AuditPolicy.versions(Some(Minor(minor)));
        assert!(audit(23).contains(&"audit.k8s.io/v1beta1"));
        assert_eq!(audit(24), ["audit.k8s.io/v1"]);
    }
}
