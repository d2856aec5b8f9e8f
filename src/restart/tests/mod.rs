//! The whole machine against the scripted supervisor: one scenario at a time, and then random ones.

mod properties;
mod world;

use std::time::Duration;

use self::world::*;
use super::{Ending, RestartOutcome, RollbackOutcome};
use crate::host::supervisor::Activity;
use crate::kube::Component::{self, Kubelet, Proxy};
use crate::plan::Trigger::{Person, PreStart, Refresh};
use crate::store::{State, history};
use crate::syntax::args::Op;

fn level(component: Component, level: u32) -> (Component, Op) {
    (component, Op::set("v", &level.to_string()))
}

fn has_level(world: &World, component: Component, level: u32) -> bool {
    world.read(component).contains(&format!("--v=\"{level}\""))
}

fn repair(world: &World) -> RestartOutcome {
    world.run(Person, Disturbance::None).unwrap()
}

fn wait(world: &World, seconds: u64) {
    world.supervisor.pass(Duration::from_secs(seconds));
}

fn restarts(world: &World) -> usize {
    world.supervisor.restarts.borrow().len()
}

#[test]
fn someone_elses_restart_begins_the_trial_again() {
    let world = World::new();
    world.change(&[level(Kubelet, 2)]);
    let outcome = world
        .run(Person, Disturbance::Event(2, Event::Restart(Kubelet)))
        .unwrap();
    assert_eq!(outcome.endings, [(service(Kubelet), Ending::Done)]);
    assert!(has_level(&world, Kubelet, 2));
    assert_eq!(restarts(&world), 1);
}

#[test]
fn a_slow_start_stays_on_trial_until_a_later_run_settles_it() {
    let world = World::new();
    world.change(&[level(Kubelet, IS_SLOW)]);
    let outcome = world.run(Refresh, Disturbance::None).unwrap();
    assert!(matches!(
        outcome.endings[..],
        [(_, Ending::StillOnTrial(_))]
    ));
    assert_eq!(repair(&world).endings, [(service(Kubelet), Ending::Done)]);
    assert!(has_level(&world, Kubelet, IS_SLOW));
    assert_eq!(restarts(&world), 1);
}

#[test]
fn a_probe_that_stays_worse_is_rolled_back() {
    let world = World::new();
    world.change(&[level(Kubelet, IS_SILENT)]);
    assert!(
        repair(&world).failures[0]
            .what
            .contains("kubelet answered before the restart")
    );
    assert!(has_level(&world, Kubelet, 0) && world.supervisor.answers(&service(Kubelet)));
}

#[test]
fn the_service_that_failed_is_the_one_that_is_blamed() {
    for (good, bad) in [(Kubelet, Proxy), (Proxy, Kubelet)] {
        let world = World::new();
        world.change(&[level(good, 2), level(bad, CRASHES)]);
        let outcome = repair(&world);
        let blamed: Vec<_> = outcome
            .failures
            .iter()
            .map(|failure| &failure.service)
            .collect();
        assert_eq!(blamed, [&service(bad)]);
        assert!(outcome.endings.contains(&(service(bad), Ending::Failed)));
        assert!(outcome.endings.contains(&(service(good), Ending::Done)));
        for component in COMPONENTS {
            assert_eq!(
                world.supervisor.unit(&service(component)).script.settings,
                world.read(component)
            );
            assert!(has_level(&world, component, 0));
        }
    }
}

#[test]
fn a_late_crash_is_rolled_back_by_the_next_start_and_keeps_a_hand_edit() {
    let world = World::new();
    world.change(&[level(Kubelet, CRASHES_LATE)]);
    assert!(repair(&world).failures.is_empty());
    world.happen(&Event::HandEdit(Kubelet));
    while world.supervisor.unit(&service(Kubelet)).activity != Activity::Between {
        wait(&world, 1);
    }
    let outcome = world.run(PreStart, Disturbance::None).unwrap();
    assert!(matches!(
        outcome.failures[0].rollback,
        RollbackOutcome::Done { .. }
    ));
    assert!(has_level(&world, Kubelet, 0) && world.read(Kubelet).contains("--kube-api-burst"));
    assert!(State::load(&world.store).unwrap().pending.is_empty());
    assert_eq!(restarts(&world), 1);
}

#[test]
fn a_deferred_change_is_on_trial_from_whoever_restarts_it() {
    let world = World::new();
    world.change(&[level(Kubelet, CRASHES)]);
    world.run(PreStart, Disturbance::None);
    world.happen(&Event::Restart(Kubelet));
    wait(&world, 30);
    assert_eq!(repair(&world).failures.len(), 1);
    assert!(has_level(&world, Kubelet, 0) && world.supervisor.answers(&service(Kubelet)));
}

#[test]
fn a_crash_after_two_minutes_is_only_reported() {
    let world = World::new();
    world.change(&[level(Kubelet, 2)]);
    repair(&world);
    wait(&world, 120);
    world.happen(&Event::Crash(Kubelet));
    assert_eq!(
        repair(&world).endings,
        [(service(Kubelet), Ending::FailingAfterProof)]
    );
    assert!(has_level(&world, Kubelet, 2));
}

#[test]
fn a_rollback_leaves_the_fix_of_a_fatal_fault_in_place() {
    let world = World::new();
    world.happen(&Event::AddFatalFlag(Kubelet));
    world.change(&[(Kubelet, Op::remove(REMOVED_FLAG)), level(Kubelet, CRASHES)]);
    assert_eq!(repair(&world).kept_of(1).unwrap().len(), 1);
    assert!(has_level(&world, Kubelet, 0) && !world.read(Kubelet).contains(REMOVED_FLAG));
    assert_eq!(State::load(&world.store).unwrap().holds(None).count(), 1);
}

#[test]
fn a_change_that_only_fixes_a_fatal_fault_is_never_rolled_back() {
    let world = World::new();
    world.happen(&Event::AddFatalFlag(Kubelet));
    world.change(&[(Kubelet, Op::remove(REMOVED_FLAG))]);
    let outcome = world
        .run(Person, Disturbance::Event(2, Event::Crash(Kubelet)))
        .unwrap();
    assert!(
        matches!(&outcome.failures[0].rollback, RollbackOutcome::Impossible(why) if why.contains("known to be fatal"))
    );
    assert!(!world.read(Kubelet).contains(REMOVED_FLAG));
}

#[test]
fn a_kill_at_any_point_ends_as_the_whole_run_would() {
    for (value, expected, expected_restarts) in [(2, 2, 1), (CRASHES, 0, 2)] {
        for question in 1.. {
            let world = World::new();
            world.change(&[level(Kubelet, value)]);
            let was_killed = world.run(Person, Disturbance::Killed(question)).is_none();
            repair(&world);
            assert!(has_level(&world, Kubelet, expected), "killed at {question}");
            assert!(
                world.supervisor.answers(&service(Kubelet)),
                "killed at {question}"
            );
            assert_eq!(restarts(&world), expected_restarts, "killed at {question}");
            if !was_killed {
                assert!(question > 5);
                break;
            }
        }
    }
}

fn is_on_trial(world: &World) -> bool {
    !State::load(&world.store).unwrap().pending.is_empty()
}

/// As a wired node does, until the kubelet is about to start again.
fn next_start(world: &World) -> RestartOutcome {
    while world.supervisor.unit(&service(Kubelet)).activity != Activity::Between {
        wait(world, 1);
    }
    world.run(PreStart, Disturbance::None).unwrap()
}

#[test]
fn a_kill_costs_no_edit_in_the_gate_or_after_it() {
    let world = World::new();
    world.change(&[level(Kubelet, 2)]);
    let outcome = world
        .run(Person, Disturbance::Event(2, Event::Kill(Kubelet)))
        .unwrap();
    assert_eq!(outcome.endings, [(service(Kubelet), Ending::Done)]);
    world.happen(&Event::Kill(Kubelet));
    assert!(next_start(&world).failures.is_empty());
    assert!(has_level(&world, Kubelet, 2));
}

#[test]
fn another_cause_suspends_the_trial_and_a_bad_edit_still_goes_back_after_it() {
    for outage in [Outage::Runtime, Outage::Port, Outage::Checkpoint] {
        let world = World::new();
        world.change(&[level(Kubelet, CRASHES_LATE)]);
        let outcome = world
            .run(Person, Disturbance::Event(1, Event::Outage(outage)))
            .unwrap();
        assert!(
            matches!(&outcome.endings[..], [(_, Ending::Hindered(_, ids))] if ids == &[1]),
            "{outage:?}"
        );
        assert!(has_level(&world, Kubelet, CRASHES_LATE) && is_on_trial(&world));
        world.happen(&Event::EndOfOutage);
        wait(&world, 64);
        assert_eq!(repair(&world).failures.len(), 1, "{outage:?}");
        assert!(has_level(&world, Kubelet, 0));
    }
}

#[test]
fn someone_elses_later_edit_costs_none_of_ours() {
    for edit in [Event::Typo(Kubelet), Event::HandEdit(Kubelet)] {
        let world = World::new();
        world.change(&[level(Kubelet, 2)]);
        repair(&world);
        world.happen(&edit);
        world.happen(&Event::Restart(Kubelet));
        wait(&world, 2);
        world.happen(&Event::Crash(Kubelet));
        assert!(next_start(&world).failures.is_empty(), "{edit:?}");
        assert!(has_level(&world, Kubelet, 2));
    }
}

#[test]
fn a_rewrite_with_the_same_bytes_shields_no_bad_edit() {
    let world = World::new();
    world.change(&[level(Kubelet, CRASHES_LATE)]);
    repair(&world);
    world.happen(&Event::Rewrite(Kubelet));
    assert_eq!(next_start(&world).failures.len(), 1);
    let (rollback, _) = history::list(&world.store)
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    assert_eq!(
        rollback.unattended.unwrap().settings,
        [(Kubelet, "--v".into())]
    );
}

#[test]
fn a_protection_goes_back_only_if_it_fails_its_own_gate() {
    let protection = || (Kubelet, Op::set("tls-min-version", "VersionTLS13"));
    for (value, stays) in [(CRASHES, false), (CRASHES_LATE, true)] {
        let world = World::new();
        world.change(&[level(Kubelet, value), protection()]);
        repair(&world);
        if stays {
            next_start(&world);
        }
        assert!(has_level(&world, Kubelet, 0));
        assert_eq!(world.read(Kubelet).contains("TLS13"), stays);
    }
}

#[test]
fn a_trial_ends_when_its_edit_has_left_the_files() {
    let world = World::new();
    world.change(&[level(Kubelet, 2)]);
    repair(&world);
    world.happen(&Event::Overwrite(Kubelet));
    world.happen(&Event::Crash(Kubelet));
    assert!(repair(&world).failures.is_empty() && !is_on_trial(&world));
}

#[test]
fn only_a_change_that_never_came_up_stays_on_trial_through_a_reboot() {
    for (value, trigger, expected) in [(CRASHES, PreStart, 0), (CRASHES_LATE, Person, CRASHES_LATE)]
    {
        let world = World::new();
        world.change(&[level(Kubelet, value)]);
        world.run(trigger, Disturbance::None);
        world.happen(&Event::Reboot);
        wait(&world, 1);
        next_start(&world);
        assert!(has_level(&world, Kubelet, expected));
    }
}
