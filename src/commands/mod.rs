//! The command lines of the four binaries.

mod args;
mod catalogue;
mod demo;
mod diff;
mod edit;
mod files;
mod history;
mod hook;
mod join;
mod lifecycle;
mod requested;
mod snap_options;
mod summary;

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

pub use hook::hook;
pub use join::join;
pub use lifecycle::{install, refresh};

use crate::host::progress::{self, Audience};
use crate::host::{Host, OWN_SNAP, Snap, with_own_name};
use crate::node::Profile;
use crate::report::{Report, Style};
use crate::run::{Job, RunMode, Trigger};
use crate::{secrets, terminal};

#[derive(clap::Args)]
struct Common {
    /// Work on the file tree under DIR; nothing is run or probed
    #[arg(long, value_name = "DIR", global = true)]
    root: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Args)]
struct Selection {
    /// Run only this fix or patch
    #[arg(long, value_name = "FIX", value_delimiter = ',')]
    only: Vec<String>,
    /// Leave out this fix or patch
    #[arg(long, value_name = "FIX", value_delimiter = ',')]
    skip: Vec<String>,
}

#[derive(clap::Args)]
struct Changing {
    /// Print the diff and the restarts, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Write the files, and leave the restarts pending
    #[arg(long)]
    no_restart: bool,
    /// Go ahead where a safety check asks for a person's word
    #[arg(long)]
    force: bool,
}

impl Common {
    fn host(&self) -> Host {
        let filter = env_logger::Env::default().filter_or("NODEHOOKS_LOG", "warn");
        // The only error is that the logger is already set up.
        let _ = env_logger::Builder::from_env(filter)
            .format(|out, record| {
                writeln!(
                    out,
                    "{}: {}",
                    record.level().as_str().to_lowercase(),
                    terminal::text(&with_own_name(&secrets::sentence(
                        &record.args().to_string()
                    )))
                )
            })
            .try_init();
        Host::new(self.root.clone())
    }

    /// For a command that a person may be watching.
    fn show_waits(&self) {
        progress::enable(if self.json {
            Audience::Program
        } else {
            Audience::Person
        });
    }

    fn print(&self, document: &impl Serialize, text: impl FnOnce() -> String) {
        self.print_painted(document, || terminal::text(&text()));
    }

    /// For the text of a report, which spells out control characters itself, and then adds its colours.
    fn print_painted(&self, document: &impl Serialize, text: impl FnOnce() -> String) {
        if self.json {
            let json = serde_json::to_string_pretty(document).unwrap_or_default();
            print(&(terminal::json(&json) + "\n"));
        } else {
            print(&text());
        }
    }

    fn report(&self, report: &Report) {
        self.print_painted(report, || report.text(Style::for_stdout()));
        if let Some(error) = report.error_text() {
            log::error!("{error}");
        }
    }

    /// The exit status of a command that may have failed before it had anything to report.
    fn or_failure(&self, result: Result<u8>) -> u8 {
        result.unwrap_or_else(|error| {
            self.report(&Report::failed(&error));
            2
        })
    }
}

impl Selection {
    fn narrow<'a>(&'a self, job: Job<'a>) -> Job<'a> {
        Job {
            only: Some(&self.only[..]).filter(|only| !only.is_empty()),
            skip: &self.skip,
            ..job
        }
    }
}

impl Changing {
    fn job<'a>(&self, command: &'a str, trigger: Trigger) -> Job<'a> {
        let mode = if self.dry_run {
            RunMode::DryRun
        } else {
            RunMode::Apply
        };
        Job {
            command,
            trigger,
            mode,
            no_restart: self.no_restart,
            force: self.force,
            ..Job::default()
        }
    }
}

/// Output comes after the work, so a reader that has gone away loses nothing but the text.
fn print(text: &str) {
    if let Err(error) = std::io::stdout()
        .write_all(text.as_bytes())
        .and_then(|()| std::io::stdout().flush())
    {
        log::warn!(
            "cannot write to stdout: {error}. The command itself ran; `hook history` shows any change"
        );
    }
}

/// The snap that we run in, if it is ours or the distribution's. A terminal from some other snap sets `$SNAP` too.
fn hosting_snap(host: &Host) -> Option<&Snap> {
    let is_distribution = |snap: &Snap| {
        Profile::sound(host)
            .iter()
            .any(|profile| profile.snap.as_ref() == Some(&snap.name))
    };
    host.snap
        .as_ref()
        .filter(|snap| snap.name == OWN_SNAP || is_distribution(snap))
}

/// Shows in `snap list` whether the node needs a person. snapd cuts the message at 70 characters.
fn set_health(host: &Host, report: &Report) {
    if report.dry_run {
        return;
    }
    let Some(snap) = hosting_snap(host) else {
        return;
    };
    let trouble = match (&report.error, report.open_findings() + report.owed.len()) {
        (Some(_), _) if Profile::is_absent(host) => None,
        (Some(_), _) => Some("nodehooks could not run; see `hook check`"),
        (None, 0) => None,
        (None, _) => Some("this node needs attention; see `hook check`"),
    };
    snap.set_health(trouble.map(with_own_name).as_deref());
}
