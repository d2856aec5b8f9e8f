//! A supervisor for tests, with a clock of its own. Its services do what their settings tell them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;

use super::{Activity, EndedProcess, Exit, IfDown, ProcessRecord, ServiceStatus, Supervisor};
use crate::host::clock::Uptime;
use crate::host::services::Service;

const RESTART_DELAY: Duration = Duration::from_secs(2);
const START_LIMIT: u32 = 3;

/// What a process reads as it starts, and what it does then.
#[derive(Clone, Debug, Default)]
pub struct Script {
    pub settings: String,
    /// The newest change to those settings.
    pub version: u32,
    pub fails_after: Option<Duration>,
    /// What it prints when it fails.
    pub last_words: &'static str,
    /// Nothing, if it never answers.
    pub answers_after: Option<Duration>,
}

#[derive(Clone)]
pub struct ScriptedUnit {
    pub activity: Activity,
    pub script: Script,
    started: Uptime,
    automatic_restarts: u32,
    ended: Vec<EndedProcess>,
    /// By the id of each start.
    outputs: BTreeMap<String, &'static str>,
}

pub struct Scripted {
    now: Cell<Uptime>,
    units: RefCell<BTreeMap<Service, ScriptedUnit>>,
    read_script: Box<dyn Fn(&Service) -> Script>,
    pub restarts: RefCell<Vec<ScriptedRestart>>,
}

/// A restart that was asked of the supervisor, and made.
pub struct ScriptedRestart {
    pub service: Service,
    pub before: ScriptedUnit,
    pub after: Script,
}

impl ScriptedUnit {
    fn start_id(&self) -> String {
        self.started.0.to_string()
    }
}

impl Scripted {
    /// Its services have been running for an hour.
    pub fn new(services: &[Service], read_script: impl Fn(&Service) -> Script + 'static) -> Self {
        let supervisor = Self {
            now: Cell::default(),
            units: RefCell::default(),
            read_script: Box::new(read_script),
            restarts: RefCell::default(),
        };
        for service in services {
            let unit = ScriptedUnit {
                activity: Activity::Running,
                script: (supervisor.read_script)(service),
                started: supervisor.now(),
                automatic_restarts: 0,
                ended: Vec::new(),
                outputs: BTreeMap::new(),
            };
            supervisor.units.borrow_mut().insert(service.clone(), unit);
        }
        supervisor.pass(Duration::from_secs(3600));
        supervisor
    }

    /// No two readings are the same.
    pub fn now(&self) -> Uptime {
        self.now.set(Uptime(self.now.get().0 + 10));
        self.now.get()
    }

    pub fn unit(&self, service: &Service) -> ScriptedUnit {
        self.units.borrow()[service].clone()
    }

    pub fn answers(&self, service: &Service) -> bool {
        let unit = self.unit(service);
        let age = self.now().since(unit.started);
        unit.activity == Activity::Running
            && unit.script.answers_after.is_some_and(|delay| age >= delay)
    }

    /// Lets time pass, in which processes start, fail and are started again.
    pub fn pass(&self, time: Duration) {
        let services: Vec<Service> = self.units.borrow().keys().cloned().collect();
        for _ in 0..time.as_secs() {
            self.now.set(Uptime(self.now.get().0 + 1_000_000));
            services.iter().for_each(|service| self.tick(service));
        }
    }

    fn tick(&self, service: &Service) {
        let unit = self.unit(service);
        let age = self.now().since(unit.started);
        let down_for = unit
            .ended
            .last()
            .map(|process| self.now().since(process.ended));
        match unit.activity {
            Activity::Running if unit.script.fails_after.is_some_and(|life| age >= life) => {
                self.end(service, Exit::Failed, unit.script.last_words)
            }
            Activity::Crashed if down_for >= Some(RESTART_DELAY) => self.change(service, |unit| {
                unit.automatic_restarts += 1;
                unit.activity = Activity::Between;
            }),
            Activity::Between => self.spawn(service),
            _ => {}
        }
    }

    fn change(&self, service: &Service, change: impl FnOnce(&mut ScriptedUnit)) {
        change(self.units.borrow_mut().get_mut(service).unwrap());
    }

    fn spawn(&self, service: &Service) {
        let script = (self.read_script)(service);
        self.change(service, |unit| {
            unit.script = script;
            unit.started = self.now();
            unit.activity = Activity::Running;
        });
    }

    fn end_process(&self, unit: &mut ScriptedUnit, exit: Exit) {
        if unit.activity == Activity::Running {
            unit.ended.push(EndedProcess {
                started: unit.started,
                ended: self.now(),
                exit,
                start_id: Some(unit.start_id()),
            });
        }
    }

    pub fn end(&self, service: &Service, exit: Exit, last_words: &'static str) {
        self.change(service, |unit| {
            if unit.activity == Activity::Running {
                self.end_process(unit, exit);
                unit.outputs.insert(unit.start_id(), last_words);
                unit.activity = if unit.automatic_restarts < START_LIMIT {
                    Activity::Crashed
                } else {
                    Activity::Failed
                };
            }
        });
    }

    pub fn stop(&self, service: &Service) {
        self.change(service, |unit| {
            self.end_process(unit, Exit::Stopped);
            unit.activity = Activity::Stopped;
            unit.automatic_restarts = 0;
        });
    }

    pub fn reboot(&self, service: &Service) {
        self.restart_from_outside(service);
        self.change(service, |unit| unit.ended.clear());
    }

    /// Someone's `systemctl restart`. The new process comes a second later.
    pub fn restart_from_outside(&self, service: &Service) {
        self.stop(service);
        self.change(service, |unit| unit.activity = Activity::Between);
    }

    pub fn status(&self, service: &Service) -> ServiceStatus {
        let unit = self.unit(service);
        // systemd forgets the last process as soon as it begins the next start.
        let started = (unit.activity != Activity::Between).then_some(unit.started);
        let mut status = ServiceStatus {
            automatic_restarts: unit.automatic_restarts,
            start_id: Some(unit.start_id()),
            ..ServiceStatus::new(unit.activity, started)
        };
        if let (true, Some(last)) = (status.is_down(), unit.ended.last()) {
            status.ended = Some(last.ended);
            status.exit = Some(last.exit);
        }
        status
    }
}

impl Supervisor for Scripted {
    fn record(&self, service: &Service, since: Uptime) -> ProcessRecord {
        let mut ended = self.unit(service).ended;
        ended.retain(|process| process.started > since);
        ProcessRecord {
            ended,
            is_complete: true,
        }
    }

    fn restart(&self, services: &[Service], if_down: IfDown) -> Result<()> {
        for service in services {
            let unit = self.unit(service);
            if if_down == IfDown::Start
                || !matches!(unit.activity, Activity::Stopped | Activity::Failed)
            {
                self.stop(service);
                self.spawn(service);
                self.restarts.borrow_mut().push(ScriptedRestart {
                    service: service.clone(),
                    before: unit,
                    after: self.unit(service).script,
                });
            }
        }
        Ok(())
    }

    fn output(&self, service: &Service, start_id: Option<&str>) -> String {
        let outputs = self.unit(service).outputs;
        start_id
            .and_then(|id| outputs.get(id).copied())
            .unwrap_or_default()
            .into()
    }
}
