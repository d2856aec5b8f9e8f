//! `hook`, for people and scripts.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use super::{
    Changing, Common, Selection, args, catalogue, demo, diff, history, print, set_health, summary,
};
use crate::backport;
use crate::host::{Host, own_name, with_own_name};
use crate::kube::{Component, Minor};
use crate::report::Report;
use crate::run::{self, Job, RunMode, Trigger};

const EXAMPLES: &str = "\
Examples:
  hook demo                                  See a repair on a sample node
  sudo hook check                            Report what is wrong with this node
  sudo hook check --track 1.35               Name what an upgrade would break
  hook check kubeadm.yaml                    Judge a file on its own, as in a git hook
  sudo hook repair --dry-run                 Show the diff and the restarts
  sudo hook repair                           Repair, and roll back if the node gets worse
  sudo hook restore                          Go back to the settings that last worked
  sudo hook args set kubelet -- --max-pods=200

Exit status:
  0  The node is right, perhaps with notes
  1  Something needs attention
  2  The command failed or was rolled back; the node's files are as they were
  3  The service is still down after a rollback or a restore

Files:
  /etc/nodehooks/config.toml   Settings, such as mode = \"audit\" and restore = \"auto\"
  /etc/nodehooks/patches.d     Your own patches
  /var/lib/nodehooks           The history, the log and the last good settings
  nodehooks-metrics.timer      Writes metrics for node_exporter, once you enable it";

/// Check a Kubernetes node's settings, say why it is down, and repair it
#[derive(Parser)]
#[command(name = "hook", version, after_help = EXAMPLES)]
struct Cli {
    #[command(flatten)]
    common: Common,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Report what is wrong with this node, or with these files, and change nothing
    #[command(
        after_help = "Examples:\n  sudo hook check --json\n  sudo hook check --track 1.35\n  hook check kubeadm.yaml"
    )]
    Check {
        /// Judge these on their own: kubeadm's, MicroK8s' or k3s' configuration, or a daemon's own file
        #[arg(value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        selection: Selection,
        /// Judge as if this version were installed
        #[arg(long, value_name = "1.N")]
        track: Option<Minor>,
        /// Print metrics for node_exporter's textfile collector
        #[arg(long)]
        prometheus: bool,
    },
    /// Apply every fix, setting and patch, and restart what is affected
    #[command(
        after_help = "Examples:\n  sudo hook repair --dry-run\n  sudo hook repair --track 1.35       (before an upgrade)\n  sudo hook repair --only node-name   (also lifts its hold)"
    )]
    Repair {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        changing: Changing,
        /// Also make the edits that this version needs and the installed one accepts
        #[arg(long, value_name = "1.N")]
        track: Option<Minor>,
    },
    /// Show how the settings differ from those of each daemon's last good start
    Diff { component: Option<Component> },
    /// Put back the settings of the last good start, and start what has failed
    #[command(after_help = "Examples:\n  sudo hook restore --dry-run\n  sudo hook restore kubelet")]
    Restore {
        component: Option<Component>,
        #[command(flatten)]
        changing: Changing,
    },
    /// Edit a copy of a daemon's file in $VISUAL or $EDITOR, and apply it if it is sound
    #[command(
        after_help = "Examples:\n  sudo hook edit kube-apiserver\n  sudo hook edit /etc/default/kubelet"
    )]
    Edit {
        /// A component, for its config file, manifest or args file; or one of its files
        #[arg(value_name = "COMPONENT|FILE")]
        what: String,
        #[command(flatten)]
        changing: Changing,
    },
    /// Restart daemons, static pods too, unless their files would stop them, and wait until they work
    #[command(
        after_help = "Example:\n  sudo hook restart etcd kube-apiserver kube-controller-manager kube-scheduler"
    )]
    Restart {
        #[arg(required = true, value_name = "COMPONENT")]
        components: Vec<Component>,
        /// Print the restarts, and make none
        #[arg(long)]
        dry_run: bool,
        /// Go ahead where a safety check asks for a person's word
        #[arg(long)]
        force: bool,
    },
    /// Take back a change, so that no fix makes its edits again
    #[command(after_help = "Examples:\n  sudo hook undo --dry-run\n  sudo hook undo 3")]
    Undo {
        /// Its number in the history; by default, the newest that still stands
        id: Option<u32>,
        #[command(flatten)]
        changing: Changing,
    },
    /// List the changes made to this node, newest first, or show one
    #[command(after_help = "Examples:\n  sudo hook history\n  sudo hook history 3")]
    History {
        /// Show this change alone, with its diff
        id: Option<u32>,
    },
    /// Turn many nodes' JSON documents into one table of faults, worst first
    #[command(after_help = summary::EXAMPLES)]
    Summary {
        /// The output of a check with --json, a folder of such .json files, or - for stdin
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// List the fixes and patches, or explain one
    #[command(after_help = "Examples:\n  hook fixes node-name\n  hook fixes --track 1.26")]
    Fixes {
        id: Option<String>,
        /// Say what applies on this version
        #[arg(long, value_name = "1.N")]
        track: Option<Minor>,
    },
    /// Read or edit a component's flags
    #[command(subcommand, after_help = args::EXAMPLES)]
    Args(args::ArgsCommand),
    /// Try a patch on each release branch of a distribution's repository
    #[command(
        after_help = "Example:\n  hook backport more-pods.toml --repo ~/microk8s --tracks 1.24..1.35 --commit"
    )]
    Backport(backport::Options),
    /// Repair a sample broken worker in a temporary folder
    Demo,
    /// Print the completion script for a shell
    #[command(
        after_help = "Example:\n  hook completions bash | sudo tee /etc/bash_completion.d/nodehooks"
    )]
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    #[command(after_help = "Example:\n  hook man | man -l -")]
    Man,
}

/// Runs `hook` with this process's arguments.
pub fn hook() -> ExitCode {
    let arguments = args::own_options_first(std::env::args_os().collect());
    let matches = command_line().get_matches_from(arguments);
    let Cli { common, command } =
        Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    common.show_waits();
    common
        .or_failure(dispatch(&common, &common.host(), command))
        .into()
}

/// Under the name that we were run by.
fn command_line() -> clap::Command {
    fn with_examples_renamed(command: clap::Command) -> clap::Command {
        let command = command.mut_subcommands(with_examples_renamed);
        match command.get_after_help().map(ToString::to_string) {
            Some(examples) => command.after_help(with_own_name(&examples)),
            None => command,
        }
    }
    if own_name() == "hook" {
        return Cli::command();
    }
    with_examples_renamed(Cli::command().name(own_name()).bin_name(own_name()))
}

fn dispatch(common: &Common, host: &Host, command: Command) -> Result<u8> {
    let finish = |report: Report| {
        common.report(&report);
        Ok(report.exit_status())
    };
    match command {
        Command::Check {
            files,
            selection,
            track,
            prometheus,
        } => {
            // clap does not see this conflict when --json comes before the command.
            ensure!(
                !(prometheus && common.json),
                "--prometheus cannot be used with --json"
            );
            let job = selection.narrow(Job {
                mode: RunMode::Check,
                track,
                is_measured: prometheus,
                ..Job::default()
            });
            let report = super::files::check(host, &files, track, &selection)?
                .unwrap_or_else(|| run::repair(host, &job));
            if prometheus {
                Ok(print_metrics(&report))
            } else {
                finish(report)
            }
        }
        Command::Summary { files } => Ok(summary::show(common, &files)),
        Command::Repair {
            selection,
            changing,
            track,
        } => {
            let job = Job {
                track,
                ..selection.narrow(changing.job("hook repair", Trigger::Person))
            };
            let report = run::repair(host, &job);
            // A narrowed run has not seen enough to call the node well.
            if job.only.is_none() && job.skip.is_empty() {
                set_health(host, &report);
            }
            finish(report)
        }
        Command::Diff { component } => diff::show(common, host, component),
        Command::Restore {
            component,
            changing,
        } => {
            let job = Job {
                component,
                ..changing.job("hook restore", Trigger::Person)
            };
            finish(run::restore(host, &job))
        }
        Command::Edit { what, changing } => super::edit::run(common, host, &what, &changing),
        Command::Restart {
            components,
            dry_run,
            force,
        } => {
            let changing = Changing {
                dry_run,
                force,
                no_restart: false,
            };
            finish(run::restart(
                host,
                &changing.job("hook restart", Trigger::Person),
                &components,
            ))
        }
        Command::Undo { id, changing } => {
            let job = Job {
                change: id,
                ..changing.job("hook undo", Trigger::Person)
            };
            finish(run::undo(host, &job))
        }
        Command::History { id: None } => history::list(common, host),
        Command::History { id: Some(id) } => history::show(common, host, id),
        Command::Fixes { id, track } => catalogue::show(common, host, id.as_deref(), track),
        Command::Args(command) => args::run(common, host, command),
        Command::Backport(options) => {
            let table = backport::run(host, &options)?;
            common.print(&table, || table.text());
            Ok(u8::from(table.has_conflicts()))
        }
        Command::Demo => demo::run(common),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command_line(), own_name(), &mut script);
            print(&String::from_utf8(script)?);
            Ok(0)
        }
        Command::Man => {
            print(&man_page()?);
            Ok(0)
        }
    }
}

fn print_metrics(report: &Report) -> u8 {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    print(&report.metrics(now.as_secs()));
    if let Some(error) = report.error_text() {
        log::error!("{error}");
    }
    report.exit_status()
}

/// One page, with a section for each command.
fn man_page() -> Result<String> {
    let mut command = command_line()
        .disable_help_subcommand(true)
        .after_help(None);
    command.build();
    let mut page = Vec::new();
    let man = clap_mangen::Man::new(command.clone());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    let literal = |text: &str| {
        text.lines()
            .map(|line| format!("\\&{}\n", line.replace('-', "\\-")))
            .collect::<String>()
    };
    let mut page = String::from_utf8(page)?
        + &format!(
            ".SH DESCRIPTION\n.nf\n{}.fi\n",
            literal(&with_own_name(EXAMPLES))
        );
    let nested = command
        .get_subcommands()
        .flat_map(|command| std::iter::once(command).chain(command.get_subcommands()));
    for command in nested {
        let (name, help) = (
            command.get_bin_name().unwrap_or_default(),
            command.clone().render_help(),
        );
        page += &format!(
            ".SH \"{}\"\n.nf\n{}.fi\n",
            name.to_uppercase(),
            literal(&help.to_string())
        );
    }
    Ok(page)
}
