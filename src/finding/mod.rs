//! What a fix or a check says: a fault, and the edits or the advice that fix it.

mod edit;
mod fault;
mod identity;

pub use edit::{Edit, Haproxy, LocalProxy, Purpose, ServicePatch, edited};
pub use fault::Fault;
pub use identity::EditId;

use std::fmt::Display;

use crate::kube::Component;
use crate::node::{Endpoint, Node};
use crate::syntax::Place;
use crate::syntax::args::Op;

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
pub struct Finding {
    pub kind: FindingKind,
    pub fault: Fault,
    pub place: Option<Place>,
    /// What is wrong, and what it breaks.
    pub problem: String,
    /// In the imperative. A note may have none.
    pub remedy: String,
    /// Lines that stand under it.
    pub details: Vec<String>,
    /// What else fails because of it.
    pub effects: Vec<String>,
    pub next: Option<NextStep>,
    pub edits: Vec<Edit>,
    pub needs: Attention,
    /// The component that it is about, where its edits do not tell.
    pub component: Option<Component>,
    /// The component that is sure not to start, or to register, while this stands.
    pub fatal_to: Option<Component>,
    /// The other components that it stops.
    pub also_fatal_to: Vec<Component>,
    /// Whether this says that a setting or a request cannot be followed.
    pub refuses: bool,
    /// What the `kubernetes` endpoints should show after the change.
    pub expect_endpoint: Option<Endpoint>,
}

/// What brings a dead daemon back, or tells more.
#[derive(Clone, Debug, strum::Display)]
pub enum NextStep {
    #[strum(to_string = "hook restore {0}")]
    Restore(Component),
    #[strum(to_string = "{0}")]
    ByHand(String),
}

impl Finding {
    fn new(kind: FindingKind, problem: impl Display, remedy: impl Display) -> Self {
        Self {
            kind,
            fault: Fault::Unclassified,
            place: None,
            problem: format!("{problem:#}"),
            remedy: remedy.to_string(),
            details: Vec::new(),
            effects: Vec::new(),
            next: None,
            edits: Vec::new(),
            needs: Attention::Unattended,
            component: None,
            fatal_to: None,
            also_fatal_to: Vec::new(),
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
        let descriptions: Vec<String> = edits.iter().map(Edit::describe).collect();
        Self::change(problem, descriptions.join("; "), edits)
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

    pub fn needs_live_node(what: &str) -> Self {
        Self::unchecked(what, "nothing is probed under --root or --pre-start")
            .about(Fault::NeedsLiveNode)
    }

    pub fn about(self, fault: Fault) -> Self {
        Self { fault, ..self }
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
        if component.runs_on(node.role) {
            self.fatal_to = Some(component);
        }
        self.if_read(node, component)
    }

    /// Makes a manual finding a note where the component does not run.
    pub fn if_read(mut self, node: &Node, component: Component) -> Self {
        self.component = Some(component);
        if self.kind == FindingKind::Manual && !component.runs_on(node.role) {
            self.kind = FindingKind::Note;
        }
        self
    }

    /// A note in its place, since something that we cannot see may mend it.
    pub fn unless(self, excuse: &str) -> Self {
        if self.kind == FindingKind::Note {
            return self;
        }
        Self {
            kind: FindingKind::Note,
            fatal_to: None,
            problem: format!("{}, unless {excuse}", self.problem),
            ..self
        }
    }

    pub fn stops(&self, component: Component) -> bool {
        self.fatal_to == Some(component) || self.also_fatal_to.contains(&component)
    }

    pub fn component(&self) -> Option<Component> {
        let edited = self.edits.iter().find_map(|edit| match edit {
            Edit::Args(component, _) => Some(*component),
            _ => None,
        });
        self.component.or(edited)
    }

    /// For a fault in an edit that was never written.
    pub fn without_place(&self) -> String {
        Self {
            place: None,
            ..self.clone()
        }
        .with_remedy()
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
        match &self.place {
            Some(place) => format!("{place}: {}", self.problem),
            None => self.problem.clone(),
        }
    }
}
