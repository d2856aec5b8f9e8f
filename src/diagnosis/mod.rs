//! Why a live node is down. `seen` looks at it; the rest decides what to say, and names each cause once.

mod address;
mod blame;
mod causes;
mod culprit;
mod dependency;
mod fatal_line;
mod machine;
mod next_step;
mod ports;
mod seen;
mod sighting;
mod state;
#[cfg(test)]
mod tests;
mod unread;
mod words;

use std::time::Duration;

use self::causes::Causes;
pub use self::next_step::is_restorable;
use self::seen::Seen;
pub use self::state::DaemonState;
pub use self::unread::runs_on_other_flags;
use crate::checks::live;
use crate::fixes::Finding;
use crate::host::deadline;
use crate::kube::Component;
use crate::node::Node;
use crate::probe::ApiQuestions;
use crate::restart::LiveSystem;
use crate::store::last_good::{self, LastGood};
use crate::store::{State, Store};

/// For all the programs of one check together, so that it ends within 10 s however many servers are silent.
const TIME_FOR_CHILDREN: Duration = Duration::from_secs(8);

/// With the id of its fix or check.
type NamedFinding = (String, Finding);

pub struct Examination<'a> {
    node: &'a Node,
    store: &'a Store,
    pub seen: Seen,
    /// Whether this run includes the check with that id.
    pub wants: &'a dyn Fn(&str) -> bool,
}

impl<'a> Examination<'a> {
    pub fn of(
        node: &'a Node,
        system: &LiveSystem,
        asked: Option<ApiQuestions>,
        store: &'a Store,
        wants: &'a dyn Fn(&str) -> bool,
    ) -> Self {
        deadline::limit_children(TIME_FOR_CHILDREN);
        Self {
            node,
            store,
            seen: Seen::look(node, system, asked),
            wants,
        }
    }

    /// The findings from the files, together with those from the live node.
    pub fn explain(&self, from_files: Vec<NamedFinding>, state: &State) -> Vec<NamedFinding> {
        let mut causes = Causes::new(self, from_files);
        if !self.node.awaits_setup() {
            causes.add_changed_address();
            causes.add(live::SWAP, &|| machine::swap(self));
            causes.add(live::RESERVATIONS, &|| machine::reservations(self));
            causes.add(live::PORTS, &|| ports::held(self));
            causes.add_dead();
            causes.add_unread(state);
        }
        causes.add(live::DAEMONS, &|| words::notes(&self.seen));
        causes.findings
    }

    /// A record that cannot be read counts as none.
    fn last_good(&self, component: Component) -> Option<LastGood> {
        last_good::read(self.store, self.node, component)
    }
}
