//! `hook restart`: judges the files, restarts one service after the other, and waits for each to work.

use anyhow::{Result, bail};

use super::{Run, RunMode};
use crate::finding::Finding;
use crate::host::services::Service;
use crate::host::supervisor::{Activity, IfDown, systemctl};
use crate::judge::fatal_faults;
use crate::kube::Component::{self, Kubelet};
use crate::node::Node;
use crate::observe::{self, DaemonState, LiveSystem, Observer, Pause};
use crate::probe::{Depth, HealthCheck};
use crate::report::Report;
use crate::restart::{self, Ending, PROOF, RestartOutcome, STEADY};

pub fn run(run: &Run, components: &[Component], report: &mut Report) -> Result<()> {
    let lock = match run.job.mode {
        RunMode::Apply => Some(super::lock(run.store, run.rules)?),
        _ => None,
    };
    run.recover(lock.as_ref(), report)?;
    let node = &run.read_node()?;
    report.identify(node);
    let services = services_of(node, components)?;
    let system = LiveSystem::new(run.host, node);
    let observer = Observer::new(&system, run.store);
    for service in services.iter().filter(|_| !run.job.force) {
        if let Some(harm) = harm_to(run, &observer, run.restart_rules(&system), node, service)? {
            bail!(
                "{} is not restarted, because {harm}; nothing was changed (--force goes ahead)",
                service.name
            );
        }
    }

    let mut outcome = RestartOutcome::default();
    for service in &services {
        let ending = match &lock {
            _ if !run.may_probe() => Ending::Skipped,
            None => Ending::Planned,
            Some(lock) => {
                // A pre-start run must not wait for the lock while we wait for its start.
                let _restarting = lock.raise("restarting")?;
                restart_and_wait(&observer, node, service, report)?
            }
        };
        outcome.set(service, ending);
        if report.still_down {
            break;
        }
    }
    report.show_restarts(node, outcome, None);
    Ok(())
}

/// Each once, and each after those that it needs.
fn services_of(node: &Node, components: &[Component]) -> Result<Vec<Service>> {
    let mut components = components.to_vec();
    components.sort_unstable_by_key(|it| (it.is_kubernetes(), *it != Component::ApiServer));
    let mut services = Vec::new();
    for component in components {
        node.daemon(component)?;
        let Some((service, _)) = node
            .services()
            .chain(node.static_pods())
            .find(|(_, all)| all.contains(&component))
        else {
            bail!("this node does not run {component}");
        };
        if !services.contains(&service) {
            services.push(service);
        }
    }
    Ok(services)
}

fn harm_to(
    run: &Run,
    observer: &Observer,
    rules: restart::RestartRules,
    node: &Node,
    service: &Service,
) -> Result<Option<String>> {
    if !run.may_probe() {
        let components = node.components_of(service);
        let fault = fatal_faults(node)
            .into_iter()
            .find(|(_, fault)| components.iter().any(|it| fault.stops(*it)));
        return Ok(
            fault.map(|(_, fault)| format!("it would meet a fatal fault ({})", fault.located()))
        );
    }
    let snapshot = observer.look(node, Depth::Gate).of_a_supervised_node()?;
    if service.is_static_pod()
        && (snapshot.state(Kubelet) != DaemonState::Running || snapshot.answers.runtime.is_down())
    {
        return Ok(Some("no working kubelet would start it again".into()));
    }
    restart::of_plain_restart(
        observer,
        rules,
        node,
        service,
        &observer.status(&snapshot, service)?,
    )
}

fn restart_and_wait(
    observer: &Observer,
    node: &Node,
    service: &Service,
    report: &mut Report,
) -> Result<Ending> {
    let system = observer.system;
    let before = observer.look(node, Depth::Gate).of_a_supervised_node()?;
    let old = observer.status(&before, service)?;
    // It must answer, and pass whatever else it passed before.
    let mut checks = HealthCheck::of_service(node, service);
    checks.retain(|it| matches!(it, HealthCheck::Answers(_)) || before.passes(*it) == Some(true));
    if old.unit.needs_reload {
        systemctl(&["daemon-reload"])?;
    }
    observe::catch_interrupts()?;
    let begun = system.now().uptime;
    // Whether it has failed shows in the looks that follow.
    let answer = system
        .supervisor(service)
        .restart(std::slice::from_ref(service), IfDown::Start);

    let mut working_since = None;
    loop {
        let snapshot = observer.look(node, Depth::Gate);
        let status = observer.status(&snapshot, service)?;
        let is_new = status.pid != old.pid || status.started != old.started || status.pid.is_none();
        if !is_new && let Err(error) = &answer {
            bail!("{} was not restarted: {error:#}", service.name);
        }
        let works = is_new
            && status.activity == Activity::Running
            && snapshot.first_fault(&checks).is_none();
        working_since = works.then(|| {
            working_since
                .filter(|(pid, _)| *pid == status.pid)
                .unwrap_or((status.pid, snapshot.now))
        });
        if working_since.is_some_and(|(_, since)| snapshot.now.since(since) >= STEADY) {
            return Ok(Ending::Done);
        }
        let has_failed = !service.is_static_pod() && status.is_down();
        if has_failed
            || snapshot.now.since(begun) >= PROOF
            || system.pause(&format!("{} to work", service.name)) == Pause::Interrupted
        {
            let problem = format!("{} was restarted, and does not work", service.name);
            report.say(
                "restart",
                &Finding::manual(problem, "run `hook check`, which says more"),
            );
            report.show_log(
                node,
                &system
                    .supervisor(service)
                    .log(service, status.start_id.as_deref()),
            );
            report.still_down = true;
            return Ok(Ending::Failed);
        }
    }
}
