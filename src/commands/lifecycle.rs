//! `hook-install` and `hook-refresh`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;

use super::snap_options::{self, Rejected};
use super::{Changing, Common, Selection, hosting_snap, print, set_health};
use crate::finding::Finding;
use crate::host::deadline::Deadline;
use crate::host::{Host, OWN_SNAP};
use crate::node::Profile;
use crate::report::{Report, Wiring};
use crate::run::{self, Trigger};
use crate::store::{Store, wiring};
use crate::terminal;

/// Whatever the pre-start run meets, the daemon gets its start within ten seconds.
const PRE_START_LIMIT: Duration = Duration::from_secs(8);
const FOR_FIXES: [&str; 3] = ["only", "skip", "force"];

/// Repair this node, and wire the repair into every start of its daemons
#[derive(Parser)]
#[command(
    name = "hook-install",
    version,
    after_help = "Examples:\n  sudo hook-install\n  sudo hook-install --remove --purge"
)]
struct Install {
    /// Take the wiring out, and leave the repairs
    #[arg(long, conflicts_with_all = FOR_FIXES)]
    remove: bool,
    /// Add the wiring, and run no fix
    #[arg(long, conflicts_with = "remove", conflicts_with_all = FOR_FIXES)]
    wire_only: bool,
    /// With --remove, also delete the history, the holds and the log
    #[arg(long, requires = "remove")]
    purge: bool,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    changing: Changing,
}

/// Apply the safe fixes after a refresh, or before a daemon starts
#[derive(Parser)]
#[command(
    name = "hook-refresh",
    version,
    after_help = "Examples:\n  sudo hook-refresh --dry-run\n  ExecStartPre=-/usr/local/bin/hook-refresh --pre-start"
)]
struct Refresh {
    /// Only edit files, and never fail; for ExecStartPre=
    #[arg(long)]
    pre_start: bool,
    /// Record the settings that work and finish trials, until nothing is left to wait for; for nodehooks-watch.service
    #[arg(long, conflicts_with_all = ["pre_start", "root", "json", "dry_run", "no_restart"], conflicts_with_all = FOR_FIXES)]
    watch: bool,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    changing: Changing,
}

/// Runs `hook-install` with this process's arguments.
pub fn install() -> ExitCode {
    let cli = Install::parse();
    let host = cli.common.host();
    let hosted = hosted(&host);
    if !hosted {
        cli.common.show_waits();
    }
    let dry_run = cli.changing.dry_run;
    if cli.remove {
        let mut report = Report::new(dry_run);
        if let Err(error) = remove(&host, cli.purge, &mut report) {
            report.error = Some(format!("{error:#}"));
        }
        cli.common.report(&report);
        return exit_status(hosted, &report);
    }
    let job = cli
        .selection
        .narrow(cli.changing.job("hook-install", Trigger::Install));
    let ran = if cli.wire_only {
        Ok(Report::new(dry_run))
    } else {
        snap_options::run(&host, job)
    };
    finish(&cli.common, &host, hosted, ran, |report| {
        if report.error.is_some() && Profile::is_absent(&host) {
            let waiting = report.error.take().unwrap_or_default();
            report.say(
                "wiring",
                &Finding::note(format!("{waiting}. The wiring waits for any of them"), ""),
            );
        }
        // A distribution's own snap calls the hooks itself. Under snapd the install stands whatever the repair met.
        let embedded = hosting_snap(&host).is_some_and(|snap| snap.name != OWN_SNAP);
        !embedded && (hosted || report.exit_status() < 2)
    })
}

/// Runs `hook-refresh` with this process's arguments.
pub fn refresh() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let mut _deadline = None;
    if arguments.iter().any(|argument| argument == "--pre-start") {
        never_fail();
        _deadline = Deadline::after(PRE_START_LIMIT).ok();
    }
    // Every start waits for this, so a healthy node is spared the parser, the logger and a report.
    if arguments == ["--pre-start"] && run::nothing_to_do(&Host::new(None)).unwrap_or(false) {
        return ExitCode::SUCCESS;
    }
    let cli = Refresh::parse();
    let host = cli.common.host();
    if cli.watch {
        let watched = run::watch(&host, &|text| print(&terminal::text(text)));
        return cli.common.or_failure(watched.map(|()| 0)).into();
    }
    if cli.pre_start {
        let report = run::repair(
            &host,
            &cli.selection.narrow(
                cli.changing
                    .job("hook-refresh --pre-start", Trigger::PreStart),
            ),
        );
        if cli.changing.dry_run {
            cli.common.report(&report);
        } else {
            cli.common.print(&report, || report.brief());
            report.error.iter().for_each(|error| log::error!("{error}"));
        }
        return ExitCode::SUCCESS;
    }
    let hosted = hosted(&host);
    let job = cli
        .selection
        .narrow(cli.changing.job("hook-refresh", Trigger::Refresh));
    // A new release of our snap may wire more, unless the operator has taken the wiring out.
    finish(
        &cli.common,
        &host,
        hosted,
        snap_options::run(&host, job),
        |_| {
            snap_options::in_own_snap(&host)
                && wiring::existing(&host).is_ok_and(|found| !found.is_empty())
        },
    )
}

/// Whether snapd is running us. A failing hook makes it undo the install or the refresh.
fn hosted(host: &Host) -> bool {
    let is_hosted = hosting_snap(host).is_some();
    if is_hosted {
        never_fail();
    }
    is_hosted
}

fn never_fail() {
    std::panic::set_hook(Box::new(|panic| {
        log::error!("{panic}");
        std::process::exit(0);
    }));
}

fn finish(
    common: &Common,
    host: &Host,
    hosted: bool,
    ran: Result<Report, Rejected>,
    wires: impl Fn(&mut Report) -> bool,
) -> ExitCode {
    let mut report = match ran {
        Ok(report) => report,
        Err(Rejected(error)) => {
            common.report(&Report::failed(&error));
            return ExitCode::FAILURE;
        }
    };
    // Last, so that an install that fails or runs out of time leaves no wiring.
    if wires(&mut report) {
        match wire(host, report.dry_run) {
            Ok(changed) => {
                report.wiring_changed = changed;
                if !report.dry_run {
                    report.wiring = Some(Wiring::Wired);
                }
            }
            Err(error) => {
                let error = format!("the node is not wired: {error:#}");
                if !report.dry_run
                    && let Ok(store) = Store::open(host)
                {
                    store.log("wiring", &error);
                }
                report.error.get_or_insert(error);
            }
        }
    }
    set_health(host, &report);
    common.report(&report);
    exit_status(hosted, &report)
}

fn exit_status(hosted: bool, report: &Report) -> ExitCode {
    match report.exit_status() {
        _ if hosted => 0,
        1 if report.error.is_none() => 0,
        status => status,
    }
    .into()
}

/// Before any distribution is installed, this wires them all: a drop-in without its unit does nothing.
fn wire(host: &Host, dry_run: bool) -> Result<Vec<PathBuf>> {
    let profiles = match Profile::detect(host)? {
        Some(profile) => vec![profile],
        None => Profile::all(host)?.collect::<Result<_>>()?,
    };
    wiring::add(host, &Vec::from_iter(&profiles), dry_run)
}

fn remove(host: &Host, purge: bool, report: &mut Report) -> Result<()> {
    report.wiring_changed = wiring::remove(host, report.dry_run)?;
    if report.dry_run {
        return Ok(());
    }
    report.wiring = Some(Wiring::None);
    if purge {
        run::lock(&Store::open(host)?, Trigger::Install.rules())?.purge()?;
    }
    Ok(())
}
