//! The pre-start run's first look at a node.

use anyhow::Result;

use super::inputs::Inputs;
use crate::finding::FindingKind;
use crate::fixes::{Context, patches};
use crate::host::Host;
use crate::kube::Component;
use crate::node::Node;
use crate::plan::{Plan, Scope};
use crate::store::{State, Store};

/// Whether a full pre-start run would have nothing to do or to say. Holds and skips only take work away, so this
/// leaves them out.
pub fn nothing_to_do(host: &Host) -> Result<bool> {
    let profile = super::detect(host)?;
    let inputs = Inputs::load(host, &profile, None)?;
    let store = Store::open(host)?;
    if store.has_unfinished_work()
        || State::load(&store)?.has_trial()
        || !store.has_recorded(&inputs.settings)
    {
        return Ok(false);
    }
    // The API server's authorizers decide which name the kubelet may have.
    let mut pods = vec![Component::ApiServer];
    pods.extend(patches::components_of_files(&inputs.patches));
    let stored = store.kubelet_version(&profile);
    let node = Node::read_only(&host.disk, profile, &pods, stored.clone())?;
    store.record_kubelet_version(&node, stored.as_ref());
    let context = Context {
        reports: false,
        ..Context::offline(&inputs.settings)
    };
    let plan = Plan::make(&node, &context, &Scope::unattended(), &inputs.patches, &[]);
    let mut kinds = plan.findings.iter().map(|found| found.finding.kind);
    Ok(kinds.all(|kind| matches!(kind, FindingKind::Note | FindingKind::Unchecked)))
}
