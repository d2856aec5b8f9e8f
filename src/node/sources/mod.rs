//! The places that a daemon takes its settings from. Each kind has a file here, which says how it is read.

mod args_file;
mod static_pod;
mod systemd_variable;

use std::path::{Path, PathBuf};
use std::rc::Rc;

pub use args_file::ArgsFileSource;
pub use static_pod::StaticPod;
pub use systemd_variable::SystemdVariable;

use super::Files;
use crate::syntax::args::{ArgsFile, Syntax};

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    ArgsFile(ArgsFileSource),
    SystemdVariable(SystemdVariable),
    StaticPod(StaticPod),
}

/// Why a source gives its daemon nothing to go on.
#[derive(Clone, Debug, PartialEq)]
pub struct Damage {
    pub path: PathBuf,
    pub kind: DamageKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum DamageKind {
    Missing,
    Empty,
    /// Its lines end in a carriage return alone, so all of it is the first line's comment.
    OneComment,
    /// With the error, which names the file.
    Unreadable(String),
}

impl Damage {
    fn unreadable(path: &Path, error: &anyhow::Error) -> Self {
        Self {
            path: path.into(),
            kind: DamageKind::Unreadable(format!("{error:#}")),
        }
    }

    /// A sentence that names the file.
    pub fn describe(&self) -> String {
        let state = match &self.kind {
            DamageKind::Missing => "missing",
            DamageKind::Empty => "empty",
            DamageKind::OneComment => "one comment, as its lines end in a carriage return alone",
            DamageKind::Unreadable(error) => return error.clone(),
        };
        format!("{} is {state}", self.path.display())
    }
}

impl Source {
    /// This source's part of the command line. Nothing, if the source is optional and absent.
    pub(super) fn read(
        &self,
        files: &Files,
        syntax: &Rc<Syntax>,
    ) -> Result<Option<ArgsFile>, Damage> {
        match self {
            Self::ArgsFile(file) => file.read(files, syntax).map(Some),
            Self::SystemdVariable(variable) => variable.read(files, syntax),
            Self::StaticPod(pod) => pod.read(files, syntax).map(Some),
        }
    }

    /// Where a flag stands, to end the advice "write each flag as --name=value".
    pub(super) fn flag_position(&self) -> &'static str {
        match self {
            Self::ArgsFile(_) => args_file::FLAG_POSITION,
            Self::SystemdVariable(_) => systemd_variable::FLAG_POSITION,
            Self::StaticPod(_) => static_pod::FLAG_POSITION,
        }
    }

    /// The file, if it holds the daemon's arguments and nothing else. Such a file may be saved and put back whole, and
    /// is never meant to be empty.
    pub fn dedicated_file(&self) -> Option<&Path> {
        match self {
            Self::ArgsFile(file) => Some(&file.path),
            Self::SystemdVariable(_) | Self::StaticPod(_) => None,
        }
    }

    /// Whether an `--advertise-address` in it is known to be this node's own, and in the serving certificate.
    pub(super) fn advertises_own_address(&self) -> bool {
        match self {
            Self::ArgsFile(_) | Self::SystemdVariable(_) => false,
            // kubeadm writes the node's address there, and leaves loopback out of the certificate.
            Self::StaticPod(_) => true,
        }
    }
}
