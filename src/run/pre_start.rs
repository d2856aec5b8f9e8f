//! The pre-start run's first look at a node.

use anyhow::Result;

use crate::fixes::{Attention, Context, FindingKind, patches};
use crate::host::Host;
use crate::node::Node;
use crate::node::settings::Settings;
use crate::plan::{self, Plan, Scope};
use crate::store::Store;

/// Whether a full pre-start run would have nothing to do or to say. Holds and skips only take work away, so this
/// leaves them out, and the state need not be read.
pub fn nothing_to_do(host: &Host) -> Result<bool> {
    let profile = super::detect(host)?;
    let settings = Settings::load(host, None)?;
    let patches = patches::load(host, Some(&profile))?;
    plan::check_ids(settings.skip.iter().flatten(), "", &patches)?;
    let node = Node::read(&host.disk, profile, None)?;
    let context = Context {
        reports: false,
        ..Context::offline(&settings)
    };
    let scope = Scope {
        attention: Attention::Unattended,
        only: None,
        skip: Vec::new(),
        held: Vec::new(),
        only_fatal: false,
    };
    let plan = Plan::make(&node, &context, &scope, &patches, &[]);
    let quiet = plan.findings.iter().all(|found| {
        matches!(
            found.proposal.kind,
            FindingKind::Note | FindingKind::Unchecked
        )
    });
    // The process is about to end, and freeing them would only delay the start.
    std::mem::forget((node, plan, patches));
    Ok(quiet && !Store::has_unfinished_work(host))
}
