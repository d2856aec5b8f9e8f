//! Whether to restart a service, wait for it, or roll its change back.
//!
//! A change goes through these stages. Each is saved before the step that it calls for.
//!
//! | Stage | Ends with | Then |
//! |---|---|---|
//! | `Unread` | our restart; a restart that is put off; any other start | `OnTrial`; `Deferred`; settled |
//! | `Deferred` | our restart; someone else's start | `OnTrial`; `Unproven` |
//! | `OnTrial` | 3 s of answers; a failure, or silence at 120 s | `Unproven`; `Restoring` |
//! | `Unproven` | 120 s of one process; a failure | settled; `Restoring` |
//! | `Restoring` | 3 s of answers; a failure with nothing more to take back | settled; given up |
//!
//! A failure counts only if the diagnosis says that its cause points at the change. Otherwise the stage stays as it is.
//! Any trial ends when its edit is no longer in the files.
//!
//! # When a restart is interrupted
//!
//! No run remembers anything that the next one needs. The next run finds the saved stage, looks at the process, and
//! asks `decide` again:
//!
//! | Interrupted | The next run finds | And so |
//! |---|---|---|
//! | during the write | the journal | finishes the write, and goes on as below |
//! | after the write | `Unread`, and the old process | restarts it |
//! | just before the restart | `OnTrial`, and the old process | restarts it |
//! | while waiting | `OnTrial`, and a new process | goes on waiting, with no second restart |
//! | while waiting, and the process then fails | `OnTrial`, and a failure | rolls back |
//! | after the rollback's write | `Restoring`, and no process on the restored files | starts it |
//! | and the node reboots | a stage from another boot | keeps a change on trial that never came up, and settles any other |
//!
//! Someone else's restart only gives another new process, so the trial begins again. A run that may not restart,
//! such as a pre-start run, rolls back after a failure and leaves the rest pending. A change that is left `OnTrial`
//! counts as proven after an hour of one process, and any change does where the supervisor's record has a gap.

use std::time::Duration;

use crate::host::supervisor::IfDown;
use crate::plan::MayRestart;
use crate::store::pending::Stage;

/// How long a new process must go on answering to pass the health gate.
pub const STEADY: Duration = Duration::from_secs(3);
/// A process that has run this long has proven its settings. One that is still silent by then is not just slow.
pub const PROOF: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug)]
pub struct RestartRules {
    pub may_restart: MayRestart,
    /// snapd would only queue a restart, so it cannot be watched.
    pub queued: bool,
    /// Restart even where that is known to do harm.
    pub force: bool,
    pub may_rename: bool,
    /// A person's command. No other edits a static pod, and a rollback is an edit.
    pub is_attended: bool,
    /// A daemon is waiting, so the others are not asked how they are.
    pub is_before_a_start: bool,
    pub gate_wait: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Situation {
    pub process: Process,
    pub runs_apiserver: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Process {
    /// Someone has stopped it.
    Stopped,
    /// It is being stopped or started, so its next process will read the files.
    Between,
    /// It runs, and started before the files changed.
    Old(Prospect),
    /// It is down, and the change is not why.
    Down(Prospect),
    /// It runs, and started after the files changed.
    New(Health),
    /// A process has failed or stays silent before it has proven the change, and the cause points at that.
    Failed(WayBack),
    /// It does not work, for this other cause.
    Hindered(String),
    /// Nothing can count against the change any more: a process has run long enough on it, the node has rebooted,
    /// its edit is gone, or the service is no longer one of the node's.
    Proven,
    /// As `Proven`, but the service is failing now.
    FailingAfterProof,
}

/// What a restart would do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Prospect {
    Fine,
    /// The changes cancel out, so the process already runs on these settings.
    Needless,
    Harmful(String),
    Early(Delay),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    NotAsked,
    /// Every check that passed before the restart has passed for this long.
    Answering(Duration),
    /// It may only be slow.
    Silent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WayBack {
    Open,
    /// Nothing is left to take back, or the settings from before are known to be fatal.
    Closed,
}

/// Why a restart, or the health check after one, is left to a later run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delay {
    RestartsAreOff,
    SparesApiServer,
    /// Its kubeconfig has moved to where the API server does not listen yet.
    ApiServerFirst,
    /// This run has asked for the restart, and the supervisor did not make it.
    NotRestarted(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Restart(IfDown),
    QueueRestart,
    Defer(Delay),
    Withhold(String),
    /// Look again in a moment.
    Wait,
    /// Stop watching, but keep the change on trial until a process has proven it.
    Release,
    /// The trial cannot go on while this other cause lasts.
    Suspend(String),
    /// Nothing to do yet.
    Leave,
    RollBack,
    // These end the pending restart.
    Settle,
    LeaveDown,
    ReportLateFailure,
    GiveUp,
}

pub fn decide(stage: &Stage, situation: &Situation, rules: &RestartRules) -> Action {
    use Stage::{Deferred, OnTrial, Restoring, Unproven, Unread};
    let watches = rules.may_restart != MayRestart::Nothing;

    match (stage, &situation.process) {
        (Unread, Process::FailingAfterProof) | (_, Process::Proven) => Action::Settle,
        (_, Process::FailingAfterProof) => Action::ReportLateFailure,

        // Nobody saw it work before the change, so its failure says nothing about the change.
        (Unread, Process::Stopped | Process::Between | Process::New(_)) => Action::Settle,
        (Unread, Process::Failed(_) | Process::Hindered(_)) => Action::LeaveDown,
        (OnTrial(before) | Restoring(before), Process::Failed(_) | Process::Hindered(_))
            if !before.stable =>
        {
            Action::LeaveDown
        }

        (_, Process::Failed(WayBack::Open)) => Action::RollBack,
        (_, Process::Failed(WayBack::Closed)) => Action::GiveUp,
        (Deferred | Unproven, Process::Hindered(_)) => Action::Leave,
        (OnTrial(_) | Restoring(_), Process::Hindered(why)) => Action::Suspend(why.clone()),

        // It is only the latest of a crash loop, and may be gone by the time of the restart.
        (OnTrial(before), Process::Old(prospect)) if !before.stable => {
            restart(IfDown::Start, prospect, situation, rules)
        }
        (Unread | Deferred | OnTrial(_), Process::Old(_))
            if rules.may_restart == MayRestart::OnlyToRecover =>
        {
            Action::Leave
        }

        (Unread | Deferred, Process::Old(prospect)) => {
            restart(IfDown::Leave, prospect, situation, rules)
        }
        (Unread | Deferred, Process::Down(_)) => Action::LeaveDown,
        (Deferred, Process::Stopped | Process::Between | Process::New(_)) => Action::Release,

        (OnTrial(_) | Restoring(_), Process::Stopped) => Action::Release,
        (OnTrial(_) | Restoring(_), Process::Old(prospect)) => {
            restart(IfDown::Leave, prospect, situation, rules)
        }
        // It ran until our restart, so it is ours to start.
        (OnTrial(_) | Restoring(_), Process::Down(prospect)) => {
            restart(IfDown::Start, prospect, situation, rules)
        }
        // A pre-start run has rolled back, and no run will come to watch.
        (Restoring(_), Process::Between) if !watches => Action::Release,
        (OnTrial(_) | Restoring(_), _) if !watches => Action::Defer(Delay::RestartsAreOff),
        (OnTrial(_) | Restoring(_), Process::Between) => Action::Wait,
        (OnTrial(before) | Restoring(before), Process::New(health)) => match *health {
            Health::Answering(lasting) if lasting >= STEADY && before.stable => Action::Release,
            Health::Answering(lasting) if lasting >= STEADY => Action::Settle,
            _ => Action::Wait,
        },

        // A start with no failure before it is someone's restart, and the trial begins again.
        (Unproven, Process::Between) => Action::Release,
        (Unproven, _) => Action::Leave,
    }
}

fn restart(
    if_down: IfDown,
    prospect: &Prospect,
    situation: &Situation,
    rules: &RestartRules,
) -> Action {
    let stops_apiserver = situation.runs_apiserver && if_down == IfDown::Leave;
    match (prospect, rules.may_restart) {
        (Prospect::Needless, _) => Action::Settle,
        (_, MayRestart::Nothing) => Action::Defer(Delay::RestartsAreOff),
        (_, MayRestart::NoApiServer) if stops_apiserver => Action::Defer(Delay::SparesApiServer),
        (Prospect::Early(delay), _) => Action::Defer(delay.clone()),
        (Prospect::Harmful(harm), _) => Action::Withhold(harm.clone()),
        (Prospect::Fine, _) if rules.queued => Action::QueueRestart,
        (Prospect::Fine, _) => Action::Restart(if_down),
    }
}

#[cfg(test)]
mod tests {
    use super::Action::*;
    use super::Process::*;
    use super::Prospect::*;
    use super::Stage::{Deferred, OnTrial, Restoring, Unproven, Unread};
    use super::*;
    use crate::store::pending::Baseline;

    const WATCHED: RestartRules = RestartRules {
        may_restart: MayRestart::Anything,
        queued: false,
        force: false,
        may_rename: false,
        is_attended: true,
        is_before_a_start: false,
        gate_wait: Duration::ZERO,
    };

    fn baseline(stable: bool) -> Baseline {
        Baseline {
            healthy: Vec::new(),
            stable,
        }
    }

    fn answering(seconds: u64) -> Process {
        New(Health::Answering(Duration::from_secs(seconds)))
    }

    fn check(rules: RestartRules, table: Vec<(Stage, Process, Action)>) {
        for (stage, process, action) in table {
            let situation = Situation {
                process,
                runs_apiserver: true,
            };
            assert_eq!(
                decide(&stage, &situation, &rules),
                action,
                "{stage:?}, {situation:?}"
            );
        }
    }

    #[test]
    #[rustfmt::skip]
    fn a_run_that_watches() {
        let on_trial = || OnTrial(baseline(true));
        let restoring = || Restoring(baseline(true));
        let hung = Delay::NotRestarted("it hung".into());
        check(WATCHED, vec![
            (Unread, Old(Fine), Restart(IfDown::Leave)),
            (Unread, Old(Needless), Settle),
            (Unread, Old(Harmful("a rename".into())), Withhold("a rename".into())),
            (Unread, Old(Early(Delay::ApiServerFirst)), Defer(Delay::ApiServerFirst)),
            (Unread, Stopped, Settle),
            (Unread, Between, Settle),
            (Unread, New(Health::NotAsked), Settle),
            (Unread, Down(Fine), LeaveDown),
            (Unread, Failed(WayBack::Open), LeaveDown),
            (Unread, FailingAfterProof, Settle),

            (Deferred, Old(Fine), Restart(IfDown::Leave)),
            (Deferred, New(Health::NotAsked), Release),
            (Deferred, Stopped, Release),
            (Deferred, Down(Fine), LeaveDown),
            (Deferred, Failed(WayBack::Open), RollBack),

            // Killed just before the restart, or a restart that the supervisor did not make.
            (on_trial(), Old(Fine), Restart(IfDown::Leave)),
            (on_trial(), Old(Early(hung.clone())), Defer(hung)),
            // Someone else's restart, or stop.
            (on_trial(), Between, Wait),
            (on_trial(), Stopped, Release),
            (on_trial(), answering(2), Wait),
            (on_trial(), answering(3), Release),
            (on_trial(), New(Health::Silent), Wait),
            (on_trial(), Hindered("no runtime".into()), Suspend("no runtime".into())),
            (on_trial(), Failed(WayBack::Open), RollBack),
            (on_trial(), Failed(WayBack::Closed), GiveUp),
            (on_trial(), Proven, Settle),
            // It was crashing before.
            (OnTrial(baseline(false)), Failed(WayBack::Open), LeaveDown),
            (OnTrial(baseline(false)), answering(3), Settle),
            (OnTrial(baseline(false)), Old(Fine), Restart(IfDown::Start)),
            (OnTrial(baseline(false)), Hindered("no runtime".into()), LeaveDown),

            (restoring(), Down(Fine), Restart(IfDown::Start)),
            (restoring(), Old(Fine), Restart(IfDown::Leave)),
            (restoring(), Between, Wait),
            (restoring(), Stopped, Release),
            (restoring(), answering(3), Release),
            (restoring(), Failed(WayBack::Closed), GiveUp),

            (Unproven, New(Health::NotAsked), Leave),
            (Unproven, Stopped, Leave),
            (Unproven, Between, Release),
            (Unproven, Failed(WayBack::Open), RollBack),
            (Unproven, Hindered("no runtime".into()), Leave),
            (Unproven, Proven, Settle),
            (Unproven, FailingAfterProof, ReportLateFailure),
        ]);
    }

    #[test]
    #[rustfmt::skip]
    fn a_run_that_restarts_nothing_still_rolls_back() {
        let off = || Defer(Delay::RestartsAreOff);
        check(RestartRules { may_restart: MayRestart::Nothing, ..WATCHED }, vec![
            (Unread, Old(Fine), off()),
            (Unread, Old(Needless), Settle),
            (Deferred, Between, Release),
            (OnTrial(baseline(true)), Between, off()),
            (OnTrial(baseline(true)), New(Health::NotAsked), off()),
            (OnTrial(baseline(true)), Failed(WayBack::Open), RollBack),
            (Restoring(baseline(true)), Down(Fine), off()),
            (Restoring(baseline(true)), Between, Release),
            (Unproven, Failed(WayBack::Open), RollBack),
        ]);
    }

    #[test]
    #[rustfmt::skip]
    fn the_watch_restarts_only_to_bring_a_service_back() {
        check(RestartRules { may_restart: MayRestart::OnlyToRecover, ..WATCHED }, vec![
            (Unread, Old(Fine), Leave),
            (Deferred, Old(Fine), Leave),
            (OnTrial(baseline(true)), Old(Fine), Leave),
            (OnTrial(baseline(true)), answering(3), Release),
            (OnTrial(baseline(true)), Failed(WayBack::Open), RollBack),
            (OnTrial(baseline(false)), Down(Fine), Restart(IfDown::Start)),
            (Restoring(baseline(true)), Old(Fine), Restart(IfDown::Leave)),
            (Unproven, Proven, Settle),
        ]);
    }

    #[test]
    fn a_refresh_stops_no_api_server_but_starts_one_that_it_left_down() {
        let refresh = RestartRules {
            may_restart: MayRestart::NoApiServer,
            ..WATCHED
        };
        check(
            refresh,
            vec![
                (Unread, Old(Fine), Defer(Delay::SparesApiServer)),
                (
                    Restoring(baseline(true)),
                    Down(Fine),
                    Restart(IfDown::Start),
                ),
            ],
        );
        let worker = Situation {
            process: Old(Fine),
            runs_apiserver: false,
        };
        assert_eq!(decide(&Unread, &worker, &refresh), Restart(IfDown::Leave));
    }

    #[test]
    fn a_restart_that_snapd_queues_is_not_watched() {
        check(
            RestartRules {
                queued: true,
                ..WATCHED
            },
            vec![(Unread, Old(Fine), QueueRestart)],
        );
    }
}
