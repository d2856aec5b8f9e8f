//! Finds the profiles, and the one that fits this machine.

use std::path::Path;

use anyhow::Result;

use super::Profile;
use crate::host::{Host, OWN_SNAP};

struct BuiltIn {
    name: &'static str,
    /// Its only `detect` path, if it has just one. A look for that is cheaper than parsing the text.
    marker: Option<&'static str>,
    text: &'static str,
}

/// In the order in which they are looked for: the k8s snap has files that also look like kubeadm's.
const BUILT_IN: [BuiltIn; 3] = [
    BuiltIn {
        name: "microk8s",
        marker: Some("/snap/microk8s/current/meta/snap.yaml"),
        text: include_str!("profiles/microk8s.toml"),
    },
    BuiltIn {
        name: "k8s",
        marker: Some("/snap/k8s/current/meta/snap.yaml"),
        text: include_str!("profiles/k8s.toml"),
    },
    BuiltIn {
        name: "kubeadm",
        marker: None,
        text: include_str!("profiles/kubeadm.toml"),
    },
];

/// Distributions that pass their daemons' settings in ways that no profile can describe, each with its traces.
const UNSUPPORTED: [(&str, &[&str]); 3] = [
    (
        "RKE2",
        &[
            "/var/lib/rancher/rke2",
            "/etc/rancher/rke2",
            "/usr/local/bin/rke2",
            "/usr/bin/rke2",
        ],
    ),
    (
        "k3s",
        &[
            "/var/lib/rancher/k3s",
            "/etc/rancher/k3s",
            "/usr/local/bin/k3s",
        ],
    ),
    ("k0s", &["/var/lib/k0s", "/etc/k0s", "/usr/local/bin/k0s"]),
];

impl BuiltIn {
    fn parse(self) -> Result<Profile> {
        Profile::parse(self.name, Path::new(self.name), self.text.as_bytes())
    }

    fn may_match(&self, host: &Host) -> bool {
        self.marker
            .is_none_or(|marker| host.disk.exists(Path::new(marker)))
    }
}

impl Profile {
    /// Every profile, the operator's first. Each is parsed only when it is reached.
    pub fn all(host: &Host) -> Result<impl Iterator<Item = Result<Self>>> {
        Ok(Self::added(host)?.chain(Self::built_in()))
    }

    /// The name of every profile, whether it can be read or not.
    pub fn names(host: &Host) -> Result<Vec<String>> {
        let mut names: Vec<String> = BUILT_IN.map(|profile| profile.name.into()).into();
        for path in host
            .disk
            .list_toml(&host.config_folder().join("profiles.d"))?
        {
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            if !names.iter().any(|known| *known == name) {
                names.push(name.into());
            }
        }
        Ok(names)
    }

    fn added(host: &Host) -> Result<impl Iterator<Item = Result<Self>>> {
        let folder = host.config_folder().join("profiles.d");
        let paths = host.disk.list_toml(&folder)?;
        let added = paths.into_iter().map(|path| {
            let bytes = host.disk.read_trusted(&path)?.unwrap_or_default();
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            Self::parse(&name, &path, &bytes)
        });
        Ok(added)
    }

    fn built_in() -> impl Iterator<Item = Result<Self>> {
        BUILT_IN.into_iter().map(BuiltIn::parse)
    }

    /// The distribution whose snap we run in, or else the first that is installed.
    pub fn detect(host: &Host) -> Result<Option<Self>> {
        let built_in = BUILT_IN
            .into_iter()
            .filter(|profile| profile.may_match(host));
        Self::detect_among(host, Self::added(host)?.chain(built_in.map(BuiltIn::parse)))
    }

    /// The built-in one, whatever this machine has.
    pub fn microk8s() -> Result<Self> {
        let [microk8s, ..] = BUILT_IN;
        microk8s.parse()
    }

    /// The profiles that can be read.
    pub fn sound(host: &Host) -> Vec<Self> {
        match Self::all(host) {
            Ok(profiles) => profiles.flatten().collect(),
            Err(_) => Self::built_in().flatten().collect(),
        }
    }

    /// As `detect`, but it passes over the profiles that cannot be read.
    pub fn detect_among_sound(host: &Host) -> Result<Option<Self>> {
        Self::detect_among(host, Self::sound(host).into_iter().map(Ok))
    }

    fn detect_among(
        host: &Host,
        profiles: impl Iterator<Item = Result<Self>>,
    ) -> Result<Option<Self>> {
        let surrounding_snap = match &host.snap {
            Some(snap) if snap.name != OWN_SNAP => Some(&snap.name),
            _ => None,
        };
        let mut first = None;
        for profile in profiles {
            let profile = profile?;
            if !profile.detect.iter().any(|path| host.disk.exists(path)) {
                continue;
            }
            if surrounding_snap.is_none() || surrounding_snap == profile.snap.as_ref() {
                return Ok(Some(profile));
            }
            first.get_or_insert(profile);
        }
        Ok(first)
    }

    pub fn is_absent(host: &Host) -> bool {
        Self::detect(host).is_ok_and(|found| found.is_none())
    }

    /// Its name, and the trace of it.
    pub fn unsupported(host: &Host) -> Option<(&'static str, &'static str)> {
        UNSUPPORTED.iter().find_map(|(name, traces)| {
            Some((
                *name,
                *traces.iter().find(|it| host.disk.exists(Path::new(it)))?,
            ))
        })
    }

    /// What to say when `detect` finds nothing.
    pub fn not_found(host: &Host) -> Result<String> {
        if let Some((name, trace)) = Self::unsupported(host) {
            return Ok(format!(
                "this node has {name} ({trace}), which is not supported{}. nodehooks works on MicroK8s, the k8s snap and kubeadm",
                if name == "k0s" {
                    ""
                } else {
                    " beyond `hook check`"
                }
            ));
        }
        let mut looked_for = Vec::new();
        for profile in Self::all(host)? {
            let profile = profile?;
            let paths: Vec<_> = profile
                .detect
                .iter()
                .map(|path| path.to_string_lossy())
                .collect();
            looked_for.push(format!("{} ({})", profile.name, paths.join(", ")));
        }
        let mut message = format!(
            "found no Kubernetes distribution under {}",
            host.disk.root().display()
        );
        if !host.disk.root().is_dir() {
            message += ", which is not a folder";
        }
        Ok(format!("{message}. Looked for {}", looked_for.join("; ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_is_all_that_its_profile_looks_for() {
        for built_in in BUILT_IN {
            if let Some(marker) = built_in.marker {
                assert_eq!(built_in.parse().unwrap().detect, [Path::new(marker)]);
            }
        }
    }
}
