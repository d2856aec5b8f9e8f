//! `hook check --track` on a kubeadm control plane: what the upgrade would write, and what it would drop.

use std::path::Path;

use super::Run;
use crate::checks::live;
use crate::finding::{Fault, Finding};
use crate::kube::Component::ApiServer;
use crate::kube::Minor;
use crate::node::Node;
use crate::probe::Probe;
use crate::report::Report;
use crate::standalone::dropped::{self, Dropped};
use crate::standalone::{self, Patches};
use crate::store::history::{self, Standing};

type Compare = fn(&Node, &str) -> Vec<Dropped>;

impl Run<'_> {
    pub(super) fn check_upgrade(
        &self,
        node: &Node,
        wants: &dyn Fn(&str) -> bool,
        report: &mut Report,
    ) {
        let is_kubeadms = node.profile.upgrade_command.is_some()
            && node.is_static_pod(ApiServer)
            && !node.awaits_setup();
        if self.job.track.is_none() || !is_kubeadms || !wants(live::UPGRADE) {
            return;
        }
        if !self.may_probe() {
            return report.say(
                live::UPGRADE,
                &Finding::needs_live_node("kubeadm's ConfigMaps"),
            );
        }
        let of_kubelet = match node.installed_minor().filter(|it| *it < Minor(24)) {
            Some(old) => format!("kubelet-config-{old}"),
            None => "kubelet-config".into(),
        };
        let maps: [(&str, &str, Compare); 2] = [
            (
                "kubeadm-config",
                "ClusterConfiguration",
                dropped::from_manifests,
            ),
            (&of_kubelet, "kubelet", dropped::from_kubelet_config),
        ];
        for (name, key, compare) in maps {
            let shown = format!("ConfigMap kube-system/{name}");
            let judged = Probe(node).config_map(name, key).and_then(|text| {
                Ok((
                    standalone::judge_file(
                        Path::new(&shown),
                        text.as_bytes(),
                        self.job.track,
                        Patches::Possible,
                    )?,
                    text,
                ))
            });
            let (judged, text) = match judged {
                Ok(both) => both,
                Err(why) => {
                    report.say(
                        live::UPGRADE,
                        &Finding::unchecked(
                            &format!("the {shown}, from which the upgrade writes"),
                            why,
                        ),
                    );
                    continue;
                }
            };
            for (_, mut finding) in judged.findings {
                finding.remedy += &format!(", with `kubectl -n kube-system edit configmap {name}`");
                report.say(live::UPGRADE, &finding);
            }
            for dropped in compare(node, &text) {
                report.say(live::UPGRADE, &self.finding_for(node, dropped));
            }
        }
    }

    fn finding_for(&self, node: &Node, dropped: Dropped) -> Finding {
        let is_ours = self.history_shows(node, &dropped);
        let Dropped {
            component,
            setting,
            name,
            place,
            remedy,
        } = dropped;
        let finding = Finding::manual(format!("the upgrade drops {component}'s {name}"), remedy);
        let finding = finding
            .about(Fault::DroppedByUpgrade(component, setting))
            .at(place)
            .if_read(node, component);
        if is_ours {
            finding
        } else {
            finding.unless("a kubeadm patch brings it back")
        }
    }

    fn history_shows(&self, node: &Node, dropped: &Dropped) -> bool {
        let entries = history::list(self.store).into_iter().flatten().flatten();
        let standing = entries
            .filter(|(entry, standing)| *standing == Standing::Applied && entry.reverts.is_empty());
        let mut changes = standing
            .flat_map(|(entry, _)| history::changes(self.store, &entry).unwrap_or_default());
        changes.any(|change| {
            let [mut before, mut after] = [node.clone(), node.clone()];
            change.path == dropped.place.file
                && before.replace_file(&change.path, change.before).is_ok()
                && after.replace_file(&change.path, change.after).is_ok()
                && before
                    .differences(&after, dropped.component)
                    .iter()
                    .any(|it| it.is_to(&dropped.setting))
        })
    }
}
