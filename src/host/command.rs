//! Runs the host's programs, always with a time limit.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process_group};

use super::deadline;
use crate::secrets;

/// A snap's libraries break the host's programs, and snapd's socket is not ours to use.
const NOT_INHERITED: [&str; 2] = ["LD_LIBRARY_PATH", "NOTIFY_SOCKET"];

#[derive(Clone)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    /// With secrets hidden.
    pub stderr: String,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    pub fn last_error(&self) -> &str {
        self.stderr.trim().lines().last().unwrap_or("no message")
    }
}

pub fn run(program: impl AsRef<OsStr>, args: &[&str], seconds: u64) -> Result<Output> {
    let name = Path::new(program.as_ref()).display();
    let limit = deadline::time_for_child(Duration::from_secs(seconds));
    ensure!(!limit.is_zero(), "no time is left to run {name}");
    log::debug!("running {name} {}", args.join(" "));
    let mut command = duct::cmd(program.as_ref(), args).env("LC_ALL", "C");
    for name in NOT_INHERITED {
        command = command.env_remove(name);
    }
    // Its own group keeps Ctrl-C away from it, and lets a time-out end its children too.
    command = command.before_spawn(|child| {
        child.process_group(0);
        Ok(())
    });
    let running = command
        .stdin_null()
        .stdout_capture()
        .stderr_capture()
        .unchecked()
        .start();
    let running = running.with_context(|| format!("cannot run {name}"))?;
    let _waiting = super::progress::waiting_for(&format!("{name} to answer"));
    let Some(output) = running.wait_timeout(limit)? else {
        for pid in running.pids() {
            if let Some(group) = Pid::from_raw(pid.cast_signed()) {
                // It may have ended just now.
                let _ = kill_process_group(group, Signal::KILL);
            }
        }
        bail!(
            "`{name} {}` did not finish within {:.0} s",
            args.first().unwrap_or(&""),
            limit.as_secs_f32()
        );
    };
    Ok(Output {
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: secrets::text(&String::from_utf8_lossy(&output.stderr)),
    })
}

/// The output of a command that must succeed.
pub fn read(program: &str, args: &[&str], seconds: u64) -> Result<String> {
    let output = run(program, args, seconds)?;
    ensure!(
        output.succeeded(),
        "`{program} {}` failed: {}",
        args.join(" "),
        output.stderr.trim().replace('\n', " ")
    );
    Ok(output.stdout)
}

pub fn on_path(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}
