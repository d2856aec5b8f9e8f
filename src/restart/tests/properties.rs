//! Random edits, starts, crashes, kills, outages, rewrites and outside restarts.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::TestCaseError;

use super::level;
use super::world::*;
use crate::host::supervisor::Activity;
use crate::host::supervisor::scripted::ScriptedRestart;
use crate::kube::Component;
use crate::node::Content;
use crate::plan::Trigger;
use crate::restart::Ending;
use crate::seeded;
use crate::store::history::{self, Kind};
use crate::syntax::args::Op;

#[derive(Clone, Debug)]
enum Move {
    /// A change of ours, and the run that goes with it.
    Change(Vec<(Component, Op)>, Trigger, Disturbance),
    Run(Trigger, Disturbance),
    Outside(Event),
    Wait(u64),
}

fn event() -> impl Strategy<Value = Event> {
    let kinds: [fn(Component) -> Event; 13] = [
        Event::Restart,
        Event::Restart,
        Event::Stop,
        Event::Crash,
        Event::HandEdit,
        Event::HandEdit,
        Event::AddFatalFlag,
        Event::Kill,
        Event::Rewrite,
        |_| Event::Outage(Outage::Runtime),
        |_| Event::Outage(Outage::Port),
        |_| Event::Outage(Outage::Checkpoint),
        |_| Event::EndOfOutage,
    ];
    (0..kinds.len(), prop::sample::select(&COMPONENTS[..]))
        .prop_map(move |(kind, component)| kinds[kind](component))
}

fn op() -> impl Strategy<Value = (Component, Op)> {
    let levels = vec![0, 1, 2, CRASHES, CRASHES, CRASHES_LATE, IS_SLOW, IS_SILENT];
    let component = || prop::sample::select(&COMPONENTS[..]);
    prop_oneof![
        3 => (component(), prop::sample::select(levels)).prop_map(|(component, value)| level(component, value)),
        1 => component().prop_map(|component| (component, Op::remove(REMOVED_FLAG))),
    ]
}

fn any_move() -> impl Strategy<Value = Move> {
    let trigger =
        || prop::sample::select(vec![Trigger::Person, Trigger::Refresh, Trigger::PreStart]);
    let disturbance = || {
        prop_oneof![
            Just(Disturbance::None),
            (1..40u32).prop_map(Disturbance::Killed),
            (1..7u32, event()).prop_map(|(pause, event)| Disturbance::Event(pause, event)),
        ]
    };
    prop_oneof![
        3 => (prop::collection::vec(op(), 1..4), trigger(), disturbance())
            .prop_map(|(ops, trigger, disturbance)| Move::Change(ops, trigger, disturbance)),
        2 => (trigger(), disturbance()).prop_map(|(trigger, disturbance)| Move::Run(trigger, disturbance)),
        3 => event().prop_map(Move::Outside),
        2 => prop::sample::select(vec![1, 3, 20, 70, 130]).prop_map(Move::Wait),
    ]
}

/// Kills, outages, rewrites, stops, outside restarts and slow starts say nothing against an edit.
fn is_harmless(next: &Move) -> bool {
    let is_harmful = |event: &Event| matches!(event, Event::Crash(_) | Event::AddFatalFlag(_));
    let harms = |disturbance: &Disturbance| matches!(disturbance, Disturbance::Event(_, event) if is_harmful(event));
    let is_bad = |(component, op): &(Component, Op)| {
        [CRASHES, CRASHES_LATE, IS_SILENT]
            .iter()
            .any(|&bad| level(*component, bad).1 == *op)
    };
    match next {
        Move::Change(ops, _, disturbance) => !harms(disturbance) && !ops.iter().any(is_bad),
        Move::Run(_, disturbance) => !harms(disturbance),
        Move::Outside(event) => !is_harmful(event),
        Move::Wait(_) => true,
    }
}

fn play(world: &World, next: Move) {
    match next {
        Move::Change(ops, trigger, disturbance) => {
            world.change(&ops);
            world.run(trigger, disturbance);
        }
        Move::Run(trigger, disturbance) => drop(world.run(trigger, disturbance)),
        Move::Outside(event) => world.happen(&event),
        Move::Wait(seconds) => world.supervisor.pass(Duration::from_secs(seconds)),
    }
}

/// Each restart must bring a change that the process before it had not read.
fn no_restart_is_repeated_or_starts_a_stopped_service(world: &World) -> Result<(), TestCaseError> {
    for ScriptedRestart {
        service,
        before,
        after,
    } in world.supervisor.restarts.borrow().iter()
    {
        prop_assert_ne!(
            before.activity,
            Activity::Stopped,
            "{} was stopped",
            &service.name
        );
        prop_assert!(
            after.version > before.script.version,
            "{} had read change {}",
            service.name,
            after.version
        );
    }
    Ok(())
}

fn no_rollback_is_to_a_known_fatal_fault(world: &World) -> Result<(), TestCaseError> {
    for listed in history::list(&world.store).unwrap() {
        let (entry, _) = listed.unwrap();
        if entry.kind != Kind::Rollback {
            continue;
        }
        let has_fault = |content: &Content| {
            String::from_utf8_lossy(content.as_deref().unwrap()).contains(REMOVED_FLAG)
        };
        let changes = history::changes(&world.store, &entry).unwrap();
        for change in &changes {
            prop_assert!(
                has_fault(&change.before) || !has_fault(&change.after),
                "rollback {} brings one",
                entry.id
            );
        }
        prop_assert!(
            changes.iter().any(|change| !has_fault(&change.after)),
            "rollback {} helps nobody",
            entry.id
        );
    }
    Ok(())
}

/// After one undisturbed run, each running process has our setting, or its restart is withheld in so many words.
fn no_pending_restart_is_lost(world: &World) -> Result<(), TestCaseError> {
    let outcome = world.run(Trigger::Person, Disturbance::None).unwrap();
    let our_line = |text: &str| {
        text.lines()
            .find(|line| line.starts_with("--v="))
            .map(str::to_owned)
    };
    for component in COMPONENTS {
        let service = service(component);
        let is_withheld = outcome
            .endings
            .iter()
            .any(|(ended, how)| *ended == service && matches!(how, Ending::Withheld(_)));
        let unit = world.supervisor.unit(&service);
        if unit.activity == Activity::Running && !is_withheld {
            prop_assert_eq!(
                our_line(&unit.script.settings),
                our_line(&world.read(component)),
                "{}",
                component
            );
        }
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_good_change_is_never_rolled_back(mut moves in prop::collection::vec(any_move(), 1..12)) {
        moves.retain(is_harmless);
        let world = World::new();
        for next in moves {
            play(&world, next);
        }
        no_pending_restart_is_lost(&world)?;
        prop_assert!(history::rolled_back(&world.store).unwrap().is_empty());
    }

    #[test]
    fn whatever_happens_the_invariants_hold(moves in prop::collection::vec(any_move(), 1..12)) {
        let world = World::new();
        for next in moves {
            play(&world, next);
        }
        no_pending_restart_is_lost(&world)?;
        no_restart_is_repeated_or_starts_a_stopped_service(&world)?;
        no_rollback_is_to_a_known_fatal_fault(&world)?;
        for (component, line) in world.hand_edits.borrow().iter() {
            prop_assert!(world.read(*component).contains(line), "someone else's {} is lost", line);
        }
    }
}
