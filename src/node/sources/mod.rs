//! The places that a daemon takes its settings from. Each kind has a file here, which says how it is read.

mod args_file;
mod args_index;
mod static_pod;
mod systemd_paths;
mod systemd_unit;
mod systemd_variable;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::Files;
use crate::syntax::Place;
use crate::syntax::args::{ArgsFile, Syntax};

pub use args_file::ArgsFileSource;
pub use args_index::ArgsIndex;
pub use static_pod::StaticPod;
pub use systemd_paths::{is_enabled, is_null, matching, unit_files};
pub use systemd_unit::{LoadedUnits, SystemdUnit};
pub use systemd_variable::SystemdVariable;

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    ArgsFile(ArgsFileSource),
    SystemdUnit(SystemdUnit),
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
    /// What starts the daemon refuses this file.
    Broken {
        line: Option<usize>,
        problem: &'static str,
        remedy: &'static str,
    },
    /// It names a file without which the daemon is not started.
    Requires {
        line: Option<usize>,
        missing: PathBuf,
    },
    /// Nothing need be wrong, but only running it would show the daemon's arguments.
    Unknown {
        line: Option<usize>,
        why: String,
    },
}

impl Damage {
    fn unreadable(path: &Path, error: &anyhow::Error) -> Self {
        Self {
            path: path.into(),
            kind: DamageKind::Unreadable(format!("{error:#}")),
        }
    }

    fn broken(place: Place, problem: &'static str, remedy: &'static str) -> Self {
        let Place { file: path, line } = place;
        let kind = DamageKind::Broken {
            line,
            problem,
            remedy,
        };
        Self { path, kind }
    }

    fn unknown(place: Place, why: impl Into<String>) -> Self {
        let Place { file: path, line } = place;
        let why = why.into();
        let kind = DamageKind::Unknown { line, why };
        Self { path, kind }
    }

    pub fn place(&self) -> Place {
        let line = match self.kind {
            DamageKind::Broken { line, .. }
            | DamageKind::Requires { line, .. }
            | DamageKind::Unknown { line, .. } => line,
            _ => None,
        };
        let file = self.path.clone();
        Place { file, line }
    }

    /// A sentence that names the file.
    pub fn describe(&self) -> String {
        let state = match &self.kind {
            DamageKind::Missing => "missing",
            DamageKind::Empty => "empty",
            DamageKind::OneComment => "one comment, as its lines end in a carriage return alone",
            DamageKind::Unreadable(error) => return error.clone(),
            DamageKind::Broken {
                problem, remedy, ..
            } => {
                return format!("{}: {problem}; {remedy}", self.place());
            }
            DamageKind::Requires { missing, .. } => {
                return format!(
                    "{}: {} is required, and missing",
                    self.place(),
                    missing.display()
                );
            }
            DamageKind::Unknown { why, .. } => return format!("{}: {why}", self.place()),
        };
        format!("{} is {state}", self.path.display())
    }
}

impl Source {
    /// This source's parts of the command line. Nothing, if the source is optional and absent.
    pub(super) fn read(&self, files: &Files, syntax: &Rc<Syntax>) -> Result<Vec<ArgsFile>, Damage> {
        match self {
            Self::ArgsFile(file) => Ok(vec![file.read(files, syntax)?]),
            Self::SystemdUnit(unit) => unit.read(files, syntax),
            Self::SystemdVariable(variable) => Ok(Vec::from_iter(variable.read(files, syntax)?)),
            Self::StaticPod(pod) => Ok(vec![pod.read(files, syntax)?]),
        }
    }

    /// Where a flag stands, to end the advice "write each flag as --name=value".
    pub(super) fn flag_position(&self) -> &'static str {
        match self {
            Self::ArgsFile(_) => args_file::FLAG_POSITION,
            Self::SystemdUnit(_) | Self::SystemdVariable(_) => systemd_variable::FLAG_POSITION,
            Self::StaticPod(_) => static_pod::FLAG_POSITION,
        }
    }

    /// The file, if it holds the daemon's arguments and nothing else. Such a file may be saved and put back whole, and
    /// is never meant to be empty.
    pub fn dedicated_file(&self) -> Option<&Path> {
        match self {
            Self::ArgsFile(file) => Some(&file.path),
            Self::SystemdUnit(_) | Self::SystemdVariable(_) | Self::StaticPod(_) => None,
        }
    }

    /// Whether an `--advertise-address` in it is known to be this node's own, and in the serving certificate.
    pub(super) fn advertises_own_address(&self) -> bool {
        match self {
            Self::ArgsFile(_) | Self::SystemdUnit(_) | Self::SystemdVariable(_) => false,
            // kubeadm writes the node's address there, and leaves loopback out of the certificate.
            Self::StaticPod(_) => true,
        }
    }
}
