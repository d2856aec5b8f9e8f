//! What no command does without `--force`, because the harm would not show in the health gate.

use anyhow::{Result, bail, ensure};

use super::{Run, wiring_of};
use crate::diagnosis::Diagnosis;
use crate::host::processes;
use crate::host::services::Service;
use crate::kube::Component::ApiServer;
use crate::kube::{ENCRYPTION_FLAGS, Minor};
use crate::node::Node;
use crate::observe::{LiveSystem, Observer, Reading};
use crate::probe::Probe;
use crate::report::Wiring;
use crate::store::last_good::{LastGood, Records};

impl Run<'_> {
    pub(super) fn guard(&self, before: &Node, after: &Node, restarts: &[Service]) -> Result<()> {
        if self.job.force {
            return Ok(());
        }
        let may_remove_encryption = after.lacks_encryption() && !before.lacks_encryption();
        ensure!(
            !(may_remove_encryption && self.may_have_encrypted(before)),
            "this would take encryption off the API server, and the Secrets that it has stored could no longer be \
             read; nothing was changed. Decrypt them first, and then add --force"
        );
        self.guard_datastore(before, after, restarts)?;
        self.guard_workers(before, after)
    }

    fn guard_datastore(&self, before: &Node, after: &Node, restarts: &[Service]) -> Result<()> {
        let Some(service) = restarts.iter().find(|it| before.runs_datastore(it)) else {
            return keeps_datastore_identity(before, after);
        };
        ensure!(
            self.rules.is_a_persons(),
            "only a person's command edits {}",
            service.name
        );
        keeps_datastore_identity(before, after)?;
        let restarts_now = service.is_static_pod() || !self.job.no_restart;
        if restarts_now && let Some(why) = Probe(before).quorum_at_risk() {
            bail!("{why}; nothing was changed. Bring the others back, or add --force");
        }
        Ok(())
    }

    /// True unless the encryption in the files is known never to have been in force.
    fn may_have_encrypted(&self, node: &Node) -> bool {
        let records = Records::read(self.store, node);
        if records
            .of(ApiServer)
            .any(|record| ENCRYPTION_FLAGS.iter().any(|flag| record.has(flag)))
        {
            return true;
        }
        if !node.has_encryption() {
            return false;
        }
        // The watch would have seen a process answer on it.
        let is_watched =
            records.of(ApiServer).next().is_some() && wiring_of(self.host, node) == Wiring::Wired;
        if !self.may_probe() {
            return !is_watched && !node.awaits_setup();
        }
        let snapshot =
            Observer::new(&LiveSystem::new(self.host, node), self.store).look_twice(node);
        let Some(daemon) = snapshot.daemon(ApiServer) else {
            return true;
        };
        let is_it = |setting: &str| ENCRYPTION_FLAGS.contains(&setting);
        let is_unread = matches!(&daemon.reading, Reading::Other(unread)
            if unread.iter().any(|it| is_it(&it.setting) && it.was.is_none()));
        if !is_unread && snapshot.answers.of(ApiServer).passes() == Some(true) {
            return true;
        }
        let diagnosis = Diagnosis {
            node,
            snapshot: &snapshot,
            records: &records,
        };
        let blamed = diagnosis
            .cause_now(&daemon.service)
            .and_then(|cause| cause.blamed);
        !(is_watched || is_unread || blamed.is_some_and(|it| is_it(&it.setting)))
    }

    /// A worker's proxy follows the API server to its port, and learns of a later move only through that port. None
    /// but the stock port goes on answering.
    fn guard_workers(&self, before: &Node, after: &Node) -> Result<()> {
        let (port, stock_port) = (before.apiserver_port(), before.profile.apiserver_port);
        let Some(proxy) = &before.profile.worker_proxy else {
            return Ok(());
        };
        let has_port = before.flag(ApiServer, "secure-port").is_some();
        if !has_port || port == stock_port || port == after.apiserver_port() || !self.may_probe() {
            return Ok(());
        }
        // An API server that cannot be asked serves no worker at that port either.
        let workers = Probe(before).workers().unwrap_or_default();
        let Some(first) = workers.first() else {
            return Ok(());
        };
        bail!(
            "the API server would leave port {port}, and the proxies of the cluster's workers ({} of them, such as \
             {first}) may know no other; nothing was changed. Add --force, and then on each worker put HOST:{stock_port} \
             in {} and restart that proxy",
            workers.len(),
            proxy.servers.display()
        )
    }
}

pub fn keeps_datastore_identity(before: &Node, after: &Node) -> Result<()> {
    if let Some(what) = before.datastore_identity_changed_by(after) {
        bail!(
            "this would change {what}, which could lose its data or undo a recovery; nothing was changed. Add --force if that is meant"
        );
    }
    Ok(())
}

/// Whether the node is in the middle of an upgrade, which writes files that older settings would spoil.
pub fn is_upgrading(node: &Node, record: &LastGood) -> bool {
    let Some([program, verb]) = &node.profile.upgrade_command else {
        return false;
    };
    let is_running = || {
        processes::on_host_network(program)
            .iter()
            .any(|it| it.arguments.contains(verb))
    };
    if node.files.disk.is_live() && is_running() {
        return true;
    }
    // The control plane comes first, and the kubelet last. Their patch versions may always have differed.
    let apiserver = node.version_of(ApiServer);
    let Some(minor) = apiserver.as_deref().and_then(Minor::of_release) else {
        return false;
    };
    let has_moved = record.apiserver_version.is_some() && record.apiserver_version != apiserver;
    let is_ahead = node
        .minor
        .is_some_and(|kubelet| Minor(kubelet.0 + 1) == minor);
    // A kubelet that was behind when the record was made may stay so for months.
    let has_begun = has_moved || (is_ahead && record.apiserver_version.is_none());
    apiserver != node.version && has_begun
}
