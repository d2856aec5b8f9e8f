//! A k8s snap worker with real files and a real state folder, under the scripted supervisor.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use crate::finding::{Edit, edited};
use crate::host::Host;
use crate::host::clock::{Moment, Uptime};
use crate::host::services::Service;
use crate::host::supervisor::scripted::{Script, Scripted};
use crate::host::supervisor::{Activity, Exit, ServiceStatus, Supervisor};
use crate::kube::Component::{self, Kubelet, Proxy};
use crate::node::{Node, Profile};
use crate::observe::{Observer, Pause, System};
use crate::plan::{EditRecord, Trigger};
use crate::probe::{Answers, Depth, Liveness};
use crate::restart::{RestartOutcome, RestartRules, Restarter};
use crate::store::history::{self, Entry, Kind};
use crate::store::{Store, transaction};
use crate::syntax::args::Op;

pub const COMPONENTS: [Component; 2] = [Kubelet, Proxy];
/// A flag that our tables know to be fatal.
pub const REMOVED_FLAG: &str = "logtostderr";

pub const TYPO: &str = "--oom-score-adj=\"25O\"";

/// The log levels that make a scripted daemon misbehave.
pub const CRASHES: u32 = 91;
pub const CRASHES_LATE: u32 = 92;
pub const IS_SLOW: u32 = 93;
pub const IS_SILENT: u32 = 94;

/// What others do to the node.
#[derive(Clone, Debug)]
pub enum Event {
    Restart(Component),
    Stop(Component),
    /// It fails by itself, and does not say why.
    Crash(Component),
    Kill(Component),
    /// The kubelet exits until this is over.
    Outage(Outage),
    EndOfOutage,
    /// Writes its file again with the same bytes.
    Rewrite(Component),
    Reboot,
    /// Writes over all of ours, as an upgrade does.
    Overwrite(Component),
    Typo(Component),
    /// Adds a setting of their own.
    HandEdit(Component),
    AddFatalFlag(Component),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outage {
    Runtime,
    Port,
    Checkpoint,
}

impl Outage {
    fn last_words(self) -> &'static str {
        match self {
            Self::Runtime => {
                "Error: failed to run Kubelet: validate service connection: connection refused"
            }
            Self::Port => "Error: listen tcp 0.0.0.0:10250: bind: address already in use",
            Self::Checkpoint => {
                "Error: could not restore state from checkpoint: checkpoint is corrupted"
            }
        }
    }
}

/// What happens to a run while it works.
#[derive(Clone, Debug)]
pub enum Disturbance {
    None,
    /// At its Nth question to the system.
    Killed(u32),
    /// In its Nth pause.
    Event(u32, Event),
}

pub struct World {
    folder: tempfile::TempDir,
    pub store: Store,
    pub supervisor: Scripted,
    /// The line that each hand edit has added.
    pub hand_edits: RefCell<Vec<(Component, String)>>,
    outage: Rc<Cell<Option<Outage>>>,
    boots: Cell<u32>,
    /// When each file was last written, by the scripted clock.
    writes: RefCell<BTreeMap<PathBuf, (SystemTime, Uptime)>>,
    disturbance: RefCell<Disturbance>,
    questions: Cell<u32>,
    pauses: Cell<u32>,
}

pub fn service(component: Component) -> Service {
    Service::of_snap("k8s", component.name())
}

fn args_file(root: &Path, component: &str) -> PathBuf {
    root.join("var/snap/k8s/common/args").join(component)
}

fn host(root: &Path) -> Host {
    Host::new(Some(root.into()))
}

/// The newest history entry that calls for a restart of the service.
pub fn version(store: &Store, service: &Service) -> u32 {
    let mut entries = history::list(store)
        .unwrap()
        .map(|listed| listed.unwrap().0);
    entries
        .find(|entry| entry.restarts.contains(service))
        .map_or(0, |entry| entry.id)
}

fn script(root: &Path, service: &Service, outage: Option<Outage>) -> Script {
    let settings =
        fs_err::read_to_string(args_file(root, service.name.trim_start_matches("k8s."))).unwrap();
    let has_level = |level| settings.contains(&format!("--v=\"{level}\""));
    let mut script = Script {
        version: version(&Store::open(&host(root)).unwrap(), service),
        answers_after: Some(Duration::ZERO),
        ..Script::default()
    };
    if settings.contains(TYPO) {
        script.fails_after = Some(Duration::from_secs(1));
        script.last_words = r#"Error: invalid argument "25O" for "--oom-score-adj" flag"#;
    } else if let Some(outage) = outage.filter(|_| *service == self::service(Kubelet)) {
        script.fails_after = Some(Duration::from_secs(1));
        script.last_words = outage.last_words();
    } else if has_level(CRASHES) || settings.contains(REMOVED_FLAG) {
        script.fails_after = Some(Duration::from_secs(1));
    } else if has_level(CRASHES_LATE) {
        script.fails_after = Some(Duration::from_secs(60));
    } else if has_level(IS_SLOW) {
        script.answers_after = Some(Duration::from_secs(65));
    } else if has_level(IS_SILENT) {
        script.answers_after = None;
    }
    Script { settings, ..script }
}

impl World {
    pub fn new() -> Self {
        // In memory, the many fsyncs cost nothing.
        let folder = tempfile::tempdir_in("/dev/shm")
            .or_else(|_| tempfile::tempdir())
            .unwrap();
        let root = folder.path().to_owned();
        for (path, text) in [
            ("etc/hostname", "w1\n"),
            ("snap/k8s/current/meta/snap.yaml", "version: v1.34.3\n"),
            ("var/snap/k8s/common/lock/worker", ""),
            (
                "var/snap/k8s/common/args/kubelet",
                "--container-runtime-endpoint=\"unix:///run/cri.sock\"\n--v=\"0\"\n",
            ),
            ("var/snap/k8s/common/args/kube-proxy", "--v=\"0\"\n"),
        ] {
            fs_err::create_dir_all(root.join(path).with_file_name("")).unwrap();
            fs_err::write(root.join(path), text).unwrap();
        }
        let outage = Rc::new(Cell::new(None));
        Self {
            outage: outage.clone(),
            boots: Cell::new(0),
            writes: RefCell::default(),
            folder,
            store: Store::open(&host(&root)).unwrap(),
            supervisor: Scripted::new(&COMPONENTS.map(service), move |service| {
                script(&root, service, outage.get())
            }),
            hand_edits: RefCell::default(),
            disturbance: RefCell::new(Disturbance::None),
            questions: Cell::new(0),
            pauses: Cell::new(0),
        }
    }

    pub fn read(&self, component: Component) -> String {
        fs_err::read_to_string(args_file(self.folder.path(), component.name())).unwrap()
    }

    fn append(&self, component: Component, line: &str) {
        self.write(component, &format!("{}{line}\n", self.read(component)));
    }

    fn write(&self, component: Component, text: &str) {
        fs_err::write(args_file(self.folder.path(), component.name()), text).unwrap();
    }

    fn node(&self) -> Node {
        let host = host(self.folder.path());
        let profile = Profile::detect(&host).unwrap().unwrap();
        Node::read(&host.disk, Rc::new(profile), None).unwrap()
    }

    pub fn happen(&self, event: &Event) {
        match *event {
            Event::Restart(component) => self.supervisor.restart_from_outside(&service(component)),
            Event::Stop(component) => self.supervisor.stop(&service(component)),
            Event::Crash(component) => self.supervisor.end(&service(component), Exit::Failed, ""),
            Event::Kill(component) => self.supervisor.end(&service(component), Exit::Killed, ""),
            Event::Outage(outage) => {
                self.outage.set(Some(outage));
                self.supervisor
                    .end(&service(Kubelet), Exit::Failed, outage.last_words());
            }
            Event::EndOfOutage => self.outage.set(None),
            Event::Rewrite(component) => self.write(component, &self.read(component)),
            Event::Reboot => {
                self.boots.set(self.boots.get() + 1);
                for service in COMPONENTS.map(service) {
                    self.supervisor.reboot(&service);
                }
            }
            Event::Overwrite(component) => {
                let text = self.read(component);
                let others: Vec<&str> = text
                    .lines()
                    .filter(|line| !line.starts_with("--v="))
                    .collect();
                self.write(component, &format!("{}\n--v=\"7\"\n", others.join("\n")));
            }
            Event::Typo(component) => self.append(component, TYPO),
            Event::AddFatalFlag(component) => {
                self.append(component, &format!("--{REMOVED_FLAG}=\"true\""))
            }
            Event::HandEdit(component) => {
                let line = format!(
                    "--kube-api-burst=\"{}\"",
                    100 + self.hand_edits.borrow().len()
                );
                self.append(component, &line);
                self.hand_edits.borrow_mut().push((component, line));
            }
        }
    }

    /// Makes one change, and records its restarts.
    pub fn change(&self, ops: &[(Component, Op)]) {
        let edits: Vec<Edit> = ops
            .iter()
            .map(|(component, op)| Edit::Args(*component, op.clone()))
            .collect();
        let before = self.node();
        let after = edited(&before, &edits).unwrap();
        let entry = Entry {
            edits: edits
                .iter()
                .map(|edit| EditRecord::new("test", edit))
                .collect(),
            restarts: before.affected_services(&after),
            ..Entry::new(&before, "test", Kind::Change)
        };
        let changes = after.files.changes();
        if !changes.is_empty() {
            let lock = self.store.lock(Trigger::Person.rules()).unwrap().unwrap();
            transaction::commit(&lock, &before, entry, &changes, &|| self.now()).unwrap();
        }
    }

    /// Runs the restart machine. A run that was killed has no outcome.
    pub fn run(&self, trigger: Trigger, disturbance: Disturbance) -> Option<RestartOutcome> {
        let rules = RestartRules {
            may_restart: trigger.rules().restarts,
            gate_wait: trigger.rules().gate_wait,
            queued: false,
            force: false,
            may_rename: false,
            is_attended: trigger == Trigger::Person,
            is_before_a_start: trigger == Trigger::PreStart,
        };
        self.disturbance.replace(disturbance);
        self.questions.set(0);
        self.pauses.set(0);
        // A person's run waits: another test's child holds a copy of the lock between its fork and its exec.
        let lock = self.store.lock(Trigger::Person.rules()).unwrap().unwrap();
        let run = || {
            Restarter::new(&Observer::new(self, &self.store), rules, &self.node())
                .run(&lock)
                .unwrap()
        };
        match catch_unwind(AssertUnwindSafe(run)) {
            Ok(outcome) => Some(outcome),
            Err(panic) if panic.is::<Kill>() => None,
            Err(panic) => resume_unwind(panic),
        }
    }

    fn count_question(&self) {
        self.questions.set(self.questions.get() + 1);
        if matches!(*self.disturbance.borrow(), Disturbance::Killed(at) if at == self.questions.get())
        {
            resume_unwind(Box::new(Kill));
        }
    }
}

struct Kill;

impl System for World {
    fn supervisor(&self, _: &Service) -> &dyn Supervisor {
        self.count_question();
        &self.supervisor
    }

    fn status(&self, service: &Service) -> anyhow::Result<ServiceStatus> {
        self.count_question();
        if !COMPONENTS
            .iter()
            .any(|it| service.name.ends_with(it.name()))
        {
            let mut absent = ServiceStatus::new(Activity::Stopped, None);
            absent.unit.exists = false;
            return Ok(absent);
        }
        Ok(self.supervisor.status(service))
    }

    fn ask(&self, _: &Node, depth: Depth) -> Box<dyn FnOnce() -> Answers> {
        self.count_question();
        let liveness = |is_up| {
            if is_up {
                Liveness::Up
            } else {
                Liveness::Down("connection refused".into())
            }
        };
        let mut answers = Answers {
            runtime: liveness(self.outage.get() != Some(Outage::Runtime)),
            ..Answers::default()
        };
        if depth != Depth::Dependencies {
            let of = |component| {
                (
                    component,
                    liveness(self.supervisor.answers(&service(component))),
                )
            };
            answers.daemons = COMPONENTS.map(of).into();
        }
        Box::new(|| answers)
    }

    /// A write is dated when it is first seen, which is never too early.
    fn last_write(&self, node: &Node, paths: &[PathBuf]) -> Uptime {
        let mut writes = self.writes.borrow_mut();
        let mut date = |path: &PathBuf| {
            let real = node.files.disk.last_change(path)?;
            let known = writes
                .entry(path.clone())
                .or_insert((real, self.supervisor.now()));
            if known.0 != real {
                *known = (real, self.supervisor.now());
            }
            Some(known.1)
        };
        paths.iter().filter_map(&mut date).max().unwrap_or_default()
    }

    fn running_kubelet_name(&self, _: &Node, _: Option<u32>) -> Option<String> {
        None
    }

    fn now(&self) -> Moment {
        Moment {
            boot: self.boots.get().to_string(),
            uptime: self.supervisor.now(),
        }
    }

    fn pause(&self, _: &str) -> Pause {
        self.pauses.set(self.pauses.get() + 1);
        if let Disturbance::Event(at, event) = &*self.disturbance.borrow()
            && *at == self.pauses.get()
        {
            self.happen(event);
        }
        self.supervisor.pass(Duration::from_secs(1));
        Pause::Passed
    }
}
