//! Opens a file as one daemon would, and says what is wrong with it. Nothing here quotes a file's content.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::host::is_run_time_path;
use crate::kube::Minor;
use crate::node::{Daemon, Node};
use crate::syntax::pod::Mount;
use crate::syntax::yaml::{Document, Malformed};

/// A container has these without a mount, from its image or its runtime.
const IN_EVERY_CONTAINER: [&str; 5] = ["/etc/ssl", "/usr/share", "/proc", "/sys", "/dev"];
/// Before it, the API server opens its audit log only at the first event.
const FIRST_TO_OPEN_LOG_AT_START: Minor = Minor(22);

fn is_under(path: &Path, folders: &[&str]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// The file is not ours to judge.
    NotJudged,
    /// We could not read it.
    Unchecked,
    Limps,
    Exits,
}

/// What is wrong with one file.
#[derive(Clone, Debug)]
pub struct Defect {
    /// On the host, if it is there.
    pub path: PathBuf,
    pub rule: &'static str,
    /// Follows the path in a sentence, such as "is missing".
    pub what: String,
    pub remedy: String,
    pub effect: Effect,
}

pub type Checked<T = ()> = Result<T, Defect>;

impl Defect {
    pub fn at_most(self, effect: Effect) -> Self {
        Self {
            effect: self.effect.min(effect),
            ..self
        }
    }
}

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub node: &'a Node,
    pub daemon: &'a Daemon,
}

impl Reader<'_> {
    pub fn minor(self) -> Option<Minor> {
        self.node.minor_of(self.daemon.component)
    }

    pub fn on_host(self, path: &Path) -> PathBuf {
        self.daemon.path_on_host(path.into())
    }

    /// A defect at which the daemon exits.
    pub fn fail<T>(self, path: &Path, rule: &'static str, what: &str, remedy: &str) -> Checked<T> {
        Err(Defect {
            path: self.on_host(path),
            rule,
            what: what.into(),
            remedy: remedy.into(),
            effect: Effect::Exits,
        })
    }

    fn not_judged<T>(self, path: &Path) -> Checked<T> {
        let failure = self.fail(path, "not judged", "", "");
        failure.map_err(|defect| defect.at_most(Effect::NotJudged))
    }

    fn unchecked<T>(self, path: &Path, why: anyhow::Error) -> Checked<T> {
        let failure = self.fail(path, "unreadable", &format!("{why:#}"), "");
        failure.map_err(|defect| defect.at_most(Effect::Unchecked))
    }

    fn mount_of(self, path: &Path) -> Option<Mount> {
        let mounts = self.daemon.pod_mounts().into_iter();
        let covering = mounts.filter(|mount| path.starts_with(&mount.in_container));
        covering.max_by_key(|mount| mount.in_container.components().count())
    }

    fn locate(self, path: &Path) -> Checked<PathBuf> {
        if self.daemon.is_static_pod() {
            match self.mount_of(path) {
                Some(mount) if mount.on_host.is_some() => {}
                Some(_) => return self.not_judged(path),
                None if is_under(path, &IN_EVERY_CONTAINER) => return self.not_judged(path),
                None => {
                    let remedy = "add a hostPath volume and a volumeMount for it, or move it into a mounted folder";
                    return self.fail(path, "not mounted", "is outside the pod's mounts", remedy);
                }
            }
        }
        let on_host = self.on_host(path);
        let disk = &self.node.files.disk;
        if !disk.is_live() {
            let leads_there = || {
                let target = disk.resolve(&on_host);
                target.is_ok_and(|target| is_run_time_path(&target))
            };
            if is_run_time_path(&on_host) || (!self.is_there(&on_host) && leads_there()) {
                return self.not_judged(path);
            }
        }
        Ok(on_host)
    }

    /// A path that we may not look for counts as there.
    fn is_there(self, on_host: &Path) -> bool {
        let files = &self.node.files;
        !matches!(files.peek(on_host), Ok(None))
    }

    fn missing<T>(self, path: &Path) -> Checked<T> {
        // `revision-paths` reports a path into a revision.
        if names_a_revision(path) || self.node.has_no_disk() {
            return self.not_judged(path);
        }
        let remedy = "restore it, or correct the path";
        self.fail(path, "missing", "is missing", remedy)
    }

    /// A file or a folder must be there.
    pub fn exists(self, path: &Path) -> Checked {
        if self.is_there(&self.locate(path)?) {
            Ok(())
        } else {
            self.missing(path)
        }
    }

    pub fn is_folder(self, path: &Path) -> bool {
        let metadata = self
            .locate(path)
            .map(|path| self.node.files.disk.metadata(&path));
        matches!(metadata, Ok(Ok(Some(metadata))) if metadata.is_dir())
    }

    pub fn refuse_folder(self, path: &Path) -> Checked {
        if self.is_folder(path) {
            return self.fail(path, "folder", "is a folder", "name a file instead");
        }
        Ok(())
    }

    pub fn can_hold_log(self, path: &Path) -> Checked {
        let is_read_only = self.mount_of(path).is_some_and(|mount| mount.is_read_only);
        if is_read_only && self.minor() >= Some(FIRST_TO_OPEN_LOG_AT_START) {
            let remedy = "give the log a mount that is not readOnly";
            return self.fail(path, "read-only", "is in a read-only mount", remedy);
        }
        self.refuse_folder(path)
    }

    pub fn bytes(self, path: &Path) -> Checked<Rc<[u8]>> {
        match self.node.files.peek(&self.locate(path)?) {
            Ok(Some(bytes)) => Ok(bytes),
            Ok(None) => self.missing(path),
            Err(why) => {
                self.refuse_folder(path)?;
                self.unchecked(path, why)
            }
        }
    }

    /// For a file that must hold `wanted`, and does not.
    pub fn lacks<T>(self, path: &Path, wanted: &str) -> Checked<T> {
        let remedy = format!("put {wanted} in it, or correct the path");
        if self.bytes(path)?.trim_ascii().is_empty() {
            return self.fail(path, "empty", "is empty", &remedy);
        }
        self.fail(path, "content", &format!("does not hold {wanted}"), &remedy)
    }

    /// A file in YAML or JSON.
    pub fn document(self, path: &Path) -> Checked<Document> {
        let why = match Document::parse(&self.on_host(path), self.bytes(path)?) {
            Ok(document) => return Ok(document),
            Err(why) => why,
        };
        match why.downcast::<Malformed>() {
            Ok(Malformed { place, problem, .. }) => {
                let what = problem.trim_start_matches("this ");
                self.fail(
                    path,
                    "syntax",
                    what,
                    &format!("correct {place}, or the path"),
                )
            }
            // The other errors are limits of our reader.
            Err(why) => self.unchecked(path, why),
        }
    }
}

fn names_a_revision(path: &Path) -> bool {
    let below = path.strip_prefix("/var/snap").ok();
    let revision = below.and_then(|below| below.iter().nth(1)?.to_str());
    revision.is_some_and(|name| name.trim_start_matches('x').parse::<u32>().is_ok())
}
