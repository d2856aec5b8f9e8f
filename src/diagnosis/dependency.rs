//! The findings for a runtime or a datastore that does not answer, or that has no room.

use super::{Diagnosis, next_step, words};
use crate::finding::{Fault, Finding, NextStep};
use crate::kube::Component::Etcd;
use crate::kube::{Dependency, go};
use crate::observe::{Outage, Presence};
use crate::probe::Socket;

const DEFAULT_QUOTA: u64 = 2 << 30;

pub fn problem(outage: &Outage) -> String {
    let what = match outage.dependency {
        Dependency::Runtime => "the container runtime",
        Dependency::Datastore => "the datastore (etcd or dqlite)",
    };
    let sockets: Vec<String> = outage.sockets.iter().map(Socket::to_string).collect();
    format!(
        "{what} does not answer at {} ({})",
        sockets.join(", "),
        outage.why
    )
}

/// A note from four fifths of the quota, and a finding once little is left.
pub fn lack_of_space(diagnosis: &Diagnosis) -> Option<Finding> {
    const QUOTA: &str = "quota-backend-bytes";
    let Diagnosis { node, snapshot, .. } = diagnosis;
    let etcd = node.daemon(Etcd).ok()?;
    let quota = match etcd.value(QUOTA).and_then(|text| go::int(&text, 64)) {
        None | Some(0) => DEFAULT_QUOTA,
        // A negative one is no limit.
        Some(quota) => quota.try_into().unwrap_or(u64::MAX),
    };
    let size = snapshot.host.database_bytes.unwrap_or(0);
    let share = size * 100 / quota;
    let usage = format!("its database takes {size} bytes of a quota of {quota}");
    let remedy = format!(
        "run `etcdctl compact` and `etcdctl defrag`, or raise --{QUOTA} with `hook args set etcd`"
    );
    let finding = if snapshot.answers.has_space_alarm {
        let problem = format!("etcd has the alarm NOSPACE, and refuses every write: {usage}");
        Finding::manual(
            problem,
            format!("{remedy}; then run `etcdctl alarm disarm`"),
        )
    } else if share >= 95 {
        Finding::manual(
            format!("etcd is about to refuse every write: {usage}"),
            remedy,
        )
    } else if share >= 80 {
        Finding::note(format!("etcd is near its quota: {usage}"), remedy)
    } else {
        return None;
    };
    Some(
        finding
            .about(Fault::of_setting(Etcd, QUOTA, "space"))
            .at(etcd.origin(QUOTA))
            .if_read(node, Etcd),
    )
}

pub fn finding(diagnosis: &Diagnosis, outage: &Outage) -> Finding {
    let Diagnosis {
        node,
        snapshot,
        records,
    } = diagnosis;
    let (client, setting) = (outage.dependency.client(), outage.dependency.setting());
    let problem = problem(outage);
    if outage.is_starting() && !snapshot.state(client).is_dead() {
        return Finding::note(
            format!("{problem}, but is starting"),
            "check again in a minute",
        );
    }
    if outage.is_outranked {
        return Finding::note(
            format!("{problem}, but the kubelet runs and does not miss it"),
            "",
        );
    }
    let mut details = Vec::new();
    let mut next = "start it".to_owned();
    if let Some((service, supervised)) = &outage.server {
        details.push(format!(
            "{}: {}",
            service.name,
            words::of_presence(supervised)
        ));
        details.extend(words::last_words(node, supervised));
        next = words::way_to_start(service, supervised);
    }
    let is_accounted_for = !matches!(
        outage.presence(),
        Presence::Unknown | Presence::Alive { .. }
    );
    if !is_accounted_for
        && let Some(client) = snapshot.daemon(client)
        && let Some(line) = &client.supervised.fatal_line
        && line.is_about_a_server()
    {
        details.push(format!(
            "{}'s last words: {}",
            client.component,
            node.without_secrets(&line.text)
        ));
    }
    let mut way_back = None;
    // The server may be well, and the setting wrong.
    match (
        records.good(client),
        node.daemon(client),
        snapshot.daemon(client),
    ) {
        (Some(record), Ok(daemon), Some(seen)) => {
            let differences = record.differences(node);
            if differences.iter().any(|it| it.is_to(setting)) {
                details.push(format!("setting: {}: --{setting}", daemon.origin(setting)));
                details.extend(words::changes(record, &differences));
                way_back = Some(next_step::after_edit(record, node, &seen.service));
            }
        }
        (None, Ok(daemon), _) if !is_accounted_for && daemon.mentions(setting) => {
            next += &format!(
                "; if it is meant to be elsewhere, see --{setting} in {}",
                daemon.origin(setting)
            );
        }
        _ => {}
    }

    Finding {
        component: Some(client),
        details,
        next: way_back.or(Some(NextStep::ByHand(next))),
        ..Finding::manual(problem, "")
    }
}
