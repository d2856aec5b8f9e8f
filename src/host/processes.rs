//! This machine's processes, from `/proc`.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use procfs::process::Process;
use rustix::process::{Pid, Signal, kill_process};
use rustix::time::{ClockId, clock_gettime};

use super::clock::Uptime;

/// The unit of the times in `/proc/PID/stat`, on every architecture that Kubernetes runs on.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub struct RunningProcess {
    pub pid: u32,
    pub arguments: Vec<String>,
    pub started: Uptime,
    /// By SIGSTOP or a debugger.
    pub is_frozen: bool,
    /// The file that it was started from is gone.
    pub program_was_replaced: bool,
}

/// The processes of this program that share our network. That leaves out another cluster's, which run in pods here.
pub fn on_host_network(program: &str) -> Vec<RunningProcess> {
    let network = |pid: &str| fs_err::read_link(format!("/proc/{pid}/ns/net")).ok();
    let our_network = network("self");
    let mut found = Vec::new();
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    for pid in entries.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok()) {
        // The kernel cuts the name short. It is looked at first, as reading a stuck process's arguments can block.
        let name = std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
        if program.starts_with(name.trim_end())
            && let Some(process) = with_id(pid)
            && Path::new(&process.arguments[0])
                .file_name()
                .is_some_and(|it| it == program)
            && network(&pid.to_string()) == our_network
        {
            found.push(process);
        }
    }
    found
}

/// When this system's init started. In a container that is later than the clock's own beginning.
pub fn boot() -> Uptime {
    let stat = Process::new(1).and_then(|init| init.stat()).ok();
    stat.and_then(|stat| time_of(stat.starttime))
        .unwrap_or_default()
}

/// Asks it to end, and kills it if it has not after `patience`.
pub fn end(process: &RunningProcess, patience: Duration) {
    let Some(pid) = Pid::from_raw(process.pid.cast_signed()) else {
        return;
    };
    let is_there = || with_id(process.pid).is_some_and(|now| now.arguments == process.arguments);
    for signal in [Signal::TERM, Signal::KILL] {
        if !is_there() || kill_process(pid, signal).is_err() {
            return;
        }
        let deadline = Instant::now() + patience;
        while is_there() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

/// As it was when the process began to run its program.
pub fn environment(pid: u32) -> Option<BTreeMap<String, String>> {
    let variables = Process::new(pid.cast_signed())
        .ok()?
        .environ()
        .ok()?
        .into_iter();
    Some(
        variables
            .map(|(name, value)| {
                (
                    name.to_string_lossy().into(),
                    value.to_string_lossy().into(),
                )
            })
            .collect(),
    )
}

pub fn with_id(pid: u32) -> Option<RunningProcess> {
    let process = Process::new(pid.cast_signed()).ok()?;
    let stat = process.stat().ok()?;

    let command = fs_err::read(format!("/proc/{pid}/cmdline")).ok()?;
    let arguments: Vec<String> = String::from_utf8_lossy(&command)
        .split_terminator('\0')
        .map(str::to_owned)
        .collect();
    // A kernel thread or a zombie has none.
    arguments.first()?;
    Some(RunningProcess {
        pid,
        arguments,
        started: time_of(stat.starttime)?,
        is_frozen: matches!(stat.state, 'T' | 't'),
        program_was_replaced: process
            .exe()
            .is_ok_and(|program| program.to_string_lossy().ends_with(" (deleted)")),
    })
}

/// When the process began to run its present program, which may be long after a wrapper script started. The kernel does
/// not keep that, but Go starts its threads at once, and a shell has none.
pub fn program_started(pid: u32) -> Option<Uptime> {
    let threads = Process::new(pid.cast_signed())
        .ok()?
        .tasks()
        .ok()?
        .flatten();
    let later_threads = threads.filter(|thread| thread.tid != thread.pid);
    time_of(
        later_threads
            .filter_map(|thread| Some(thread.stat().ok()?.starttime))
            .min()?,
    )
}

fn time_of(ticks: u64) -> Option<Uptime> {
    // Those ticks go on while the machine sleeps, and our clock does not.
    let since_boot = Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?;
    let age = since_boot.saturating_sub(Duration::from_secs_f64(ticks as f64 * TICK.as_secs_f64()));
    Some(Uptime::ago(age))
}
