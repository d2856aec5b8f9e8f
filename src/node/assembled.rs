//! A node that is put together in memory, from what an installer would make of its own settings.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;

use super::profile::DaemonSpec;
use super::sources::{ArgsFileSource, Source, StaticPod};
use super::{Files, Node, Profile, StartedBy};
use crate::host::Disk;
use crate::kube::{Component, Minor, Role};

/// How much of a node is known.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Whole,
    /// Some of its daemons' settings, and the files that they name.
    SettingsAndDisk,
    SettingsAlone,
}

/// The file that gives a daemon its arguments.
pub enum Arguments {
    InArgsFile(PathBuf),
    InPod(PathBuf),
}

impl Node {
    /// `contents` lie over the disk. Without a disk, they are all that there is.
    pub fn assemble(
        profile: Profile,
        track: Minor,
        disk: Option<&Disk>,
        contents: Vec<(PathBuf, Rc<[u8]>)>,
        daemons: Vec<(Component, Arguments)>,
    ) -> Self {
        // No path leads to anything below a device.
        let files = Files::with(
            disk.cloned().unwrap_or(Disk::new(Some("/dev/null".into()))),
            contents,
        );
        let mut node = Self {
            profile: Rc::new(profile),
            files,
            version: None,
            kubelet_version: None,
            minor: Some(track),
            track: Some(track),
            passed_over: Vec::new(),
            revision: None,
            role: Role::ControlPlane,
            hostname: None,
            extent: if disk.is_some() {
                Extent::SettingsAndDisk
            } else {
                Extent::SettingsAlone
            },
            daemons: Default::default(),
        };
        for (component, arguments) in daemons {
            let mut services = node.profile.layout(node.minor).services.iter();
            let service = services
                .find(|(_, all)| all.contains(&component))
                .map_or(component.name(), |(name, _)| name);
            let (supervisor, source) = match arguments {
                Arguments::InArgsFile(path) => (
                    node.profile.supervisor(service),
                    Source::ArgsFile(ArgsFileSource {
                        path,
                        index_damage: None,
                    }),
                ),
                Arguments::InPod(manifest) => {
                    let pod = StaticPod {
                        component,
                        manifest,
                        kept_in: None,
                        fields: Default::default(),
                        expected_if: None,
                    };
                    (
                        StartedBy::Kubelet(node.profile.service("kubelet")),
                        Source::StaticPod(pod),
                    )
                }
            };
            let daemon = node.daemon_from(DaemonSpec {
                component,
                supervisor,
                sources: vec![source],
            });
            node.daemons.insert(component, Rc::new(daemon));
        }
        node
    }

    /// Whether a file that we have not seen may give the daemon more settings. A manifest has all of a pod's flags.
    pub fn may_be_set_elsewhere(&self, component: Component) -> bool {
        self.extent != Extent::Whole && !self.is_static_pod(component)
    }

    pub fn has_no_disk(&self) -> bool {
        self.extent == Extent::SettingsAlone
    }
}

impl Profile {
    /// For stock daemons, each with an args file that the shell reads.
    pub fn stock() -> Result<Self> {
        Self::parse(
            "stock",
            Path::new("stock"),
            include_bytes!("profiles/stock.toml"),
        )
    }
}
