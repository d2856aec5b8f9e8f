//! What a fix says: a fault, and the edits or the advice that cure it.

use std::fmt::Display;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::kube::Component;
use crate::node::{Content, Endpoint, Node};
use crate::syntax::args::{Op, Place};

/// How closely a run is watched. The less it is, the less it may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Attention {
    Unattended,
    /// A `snap set` that changed a setting.
    Setting,
    Person,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FindingKind {
    Fixable,
    Manual,
    Note,
    /// The check could not be made.
    Unchecked,
}

#[derive(Clone, Debug)]
pub enum Edit {
    Args(Component, Op),
    /// Writes, creates or deletes a whole file. `what` tells this edit from others to the same file.
    File {
        path: PathBuf,
        content: Content,
        what: String,
    },
    Service(ServicePatch),
}

/// A merge patch to Service default/kubernetes, and the one that reverses it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct ServicePatch {
    pub forward: String,
    pub backward: String,
}

impl Edit {
    pub fn write(path: impl Into<PathBuf>, bytes: Vec<u8>, what: impl Display) -> Self {
        Self::File {
            path: path.into(),
            content: Some(bytes.into()),
            what: what.to_string(),
        }
    }

    /// Names the edit in the history. Holds are stored by this text, so it must not change.
    pub fn describe(&self) -> String {
        match self {
            Self::Args(component, op) => format!("{component}: {op}"),
            Self::File { path, what, .. } => format!("{}: {what}", path.display()),
            Self::Service(_) => "Service default/kubernetes: set sessionAffinity to None".into(),
        }
    }
}

/// The node as it would be after all of these edits.
pub fn edited(node: &Node, edits: &[Edit]) -> Result<Node> {
    let mut node = node.clone();
    for edit in edits {
        match edit {
            Edit::Args(component, op) => node.edit_args(*component, op)?,
            Edit::File { path, content, .. } => node.replace_file(path, content.clone())?,
            Edit::Service(_) => {}
        }
    }
    Ok(node)
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub kind: FindingKind,
    pub place: Option<Place>,
    /// What is wrong, and what it breaks.
    pub problem: String,
    /// In the imperative. A note may have none.
    pub remedy: String,
    pub edits: Vec<Edit>,
    pub needs: Attention,
    /// The component that is sure not to start, or to register, while this stands.
    pub fatal_to: Option<Component>,
    /// Whether this says that a setting or a request cannot be followed.
    pub refuses: bool,
    /// What the `kubernetes` endpoints should show after the change.
    pub expect_endpoint: Option<Endpoint>,
}

impl Finding {
    fn new(kind: FindingKind, problem: impl Display, remedy: impl Display) -> Self {
        Self {
            kind,
            place: None,
            problem: format!("{problem:#}"),
            remedy: remedy.to_string(),
            edits: Vec::new(),
            needs: Attention::Unattended,
            fatal_to: None,
            refuses: false,
            expect_endpoint: None,
        }
    }

    pub fn change(problem: impl Display, remedy: impl Display, edits: Vec<Edit>) -> Self {
        Self {
            edits,
            ..Self::new(FindingKind::Fixable, problem, remedy)
        }
    }

    /// One edit to one component's arguments, which is its own remedy.
    pub fn edit(problem: impl Display, component: Component, op: Op) -> Self {
        Self::change(problem, op.to_string(), vec![Edit::Args(component, op)])
    }

    /// Several edits, whose descriptions are the remedy.
    pub fn edits(problem: impl Display, edits: Vec<Edit>) -> Self {
        Self::change(
            problem,
            edits
                .iter()
                .map(Edit::describe)
                .collect::<Vec<_>>()
                .join("; "),
            edits,
        )
    }

    pub fn manual(problem: impl Display, remedy: impl Display) -> Self {
        Self::new(FindingKind::Manual, problem, remedy)
    }

    /// A setting or a request that cannot be followed.
    pub fn refusal(problem: impl Display, remedy: impl Display) -> Self {
        Self {
            refuses: true,
            ..Self::manual(problem, remedy)
        }
    }

    pub fn note(problem: impl Display, remedy: impl Display) -> Self {
        Self::new(FindingKind::Note, problem, remedy)
    }

    pub fn unchecked(what: &str, why: impl Display) -> Self {
        Self::new(
            FindingKind::Unchecked,
            format!("could not check {what}: {why:#}"),
            "",
        )
    }

    pub fn at(self, place: Place) -> Self {
        Self {
            place: Some(place),
            ..self
        }
    }

    pub fn needing(self, needs: Attention) -> Self {
        Self { needs, ..self }
    }

    /// Marks a fault that stops the component. Where the component does not run, it needs no person yet.
    pub fn fatal(mut self, node: &Node, component: Component) -> Self {
        self.fatal_to = Some(component).filter(|component| component.runs_on(node.role));
        self.if_read(node, component)
    }

    pub fn if_read(mut self, node: &Node, component: Component) -> Self {
        if self.kind == FindingKind::Manual && !component.runs_on(node.role) {
            self.kind = FindingKind::Note;
        }
        self
    }

    pub fn with_remedy(&self) -> String {
        if self.remedy.is_empty() {
            self.located()
        } else {
            format!("{}; {}", self.located(), self.remedy)
        }
    }

    /// The problem, after its place.
    pub fn located(&self) -> String {
        self.place.as_ref().map_or(self.problem.clone(), |place| {
            format!("{place}: {}", self.problem)
        })
    }
}
