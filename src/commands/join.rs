//! `hook-join`.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;

use super::{Changing, Common, Selection, set_health};
use crate::finding::Finding;
use crate::host::{Host, read_limited};
use crate::join::{self, Response};
use crate::kube::Component;
use crate::node::Node;
use crate::plan::Request;
use crate::report::Outcome;
use crate::run::{self, Job, Trigger};
use crate::store::{Store, history};

const AUDITED: &str = "the setting mode is \"audit\", under which the hooks change nothing";

/// Join a cluster without losing the node's name, addresses, labels and taints
#[derive(Parser)]
#[command(
    name = "hook-join",
    version,
    after_help = "\
Examples:
  sudo hook-join -- microk8s join 10.0.0.10:25000/TOKEN --worker
  hook-join --response response.json --worker      (from a distribution's own join)
  sudo hook-join                                   (run the safe fixes after a stock join)"
)]
struct JoinCli {
    /// A cluster agent's join response, or - for standard input
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    response: Option<PathBuf>,
    /// The response is to a worker's join
    #[arg(long, requires = "response")]
    worker: bool,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    changing: Changing,
    /// The distribution's own join, to run and then merge the node's flags back
    #[arg(last = true)]
    command: Vec<OsString>,
}

/// Runs `hook-join` with this process's arguments.
pub fn join() -> ExitCode {
    let cli = JoinCli::parse();
    cli.common.or_failure(cli.run(&cli.common.host())).into()
}

impl JoinCli {
    fn run(&self, host: &Host) -> Result<u8> {
        let response = self.response.as_deref().map(read_response).transpose()?;
        let find = |node: &Node| {
            response.as_ref().map_or(Ok(Vec::new()), |response| {
                join::from_response(node, response, self.worker)
            })
        };
        let request = Request {
            id: Request::JOIN,
            find: &find,
        };
        let job = self
            .selection
            .narrow(self.changing.job("hook-join", Trigger::Join));
        let (status, merged) = match self.command.split_first() {
            Some((program, arguments)) if !self.changing.dry_run => {
                self.wrap(host, &job, program, arguments)?
            }
            _ => (0, Vec::new()),
        };
        let mut report = run::repair(
            host,
            &Job {
                request: response.as_ref().map(|_| &request),
                ..job
            },
        );
        if !merged.is_empty() {
            let problem = "the stock join overwrote this node's own flags, and they came back before the kubelet started";
            report.add(
                Request::JOIN,
                &Finding::change(problem, merged.join("; "), Vec::new()),
                Outcome::Applied,
            );
        }
        if report.audited && response.is_some() {
            report
                .error
                .get_or_insert(format!("{AUDITED}, so the join was not applied"));
        }
        set_health(host, &report);
        self.common.report(&report);
        Ok(match report.exit_status() {
            _ if status != 0 => status,
            1 if report.taken_back => 2,
            1 if report.error.is_none() => 0,
            ours => ours,
        })
    }

    /// Saves the kubelet's file, and runs the stock join. Whichever run comes next merges the file back: the pre-start
    /// run, before the kubelet registers, or ours. Gives the join's exit status, and what such a run has merged.
    fn wrap(
        &self,
        host: &Host,
        job: &Job,
        program: &OsString,
        arguments: &[OsString],
    ) -> Result<(u8, Vec<String>)> {
        // A mistake of ours should show before the join, which cannot be taken back.
        let trial = run::repair(
            host,
            &Job {
                mode: run::RunMode::Check,
                only: job.only.or(Some(&[])),
                ..job.clone()
            },
        );
        if let Some(error) = trial.error.or(trial.audited.then(|| AUDITED.into())) {
            anyhow::bail!("{error}; the join was not started");
        }
        let (node, store) = (
            Node::read(&host.disk, run::detect(host)?, None)?,
            Store::open(host)?,
        );
        let earlier = history::ids(&store)?;
        let kubelet = match node.daemon(Component::Kubelet) {
            Ok(kubelet) if node.profile.join.is_some() && !kubelet.is_empty() => {
                kubelet.dedicated_text()
            }
            _ => None,
        };
        let save =
            |text| run::lock(&store, job.trigger.rules())?.begin_join(node.revision.clone(), text);
        let _joining = kubelet.map(save).transpose()?;

        // Ctrl-C ends the join, and we still merge back.
        crate::observe::catch_interrupts()?;
        let command = duct::cmd(program, arguments).unchecked();
        let command = if self.common.json {
            command.stdout_to_stderr()
        } else {
            command
        };
        // The arguments hold the join token, so no message shows them.
        let status = match command.run() {
            Ok(output) => output
                .status
                .code()
                .or(output.status.signal().map(|signal| 128 + signal))
                .unwrap_or(1) as u8,
            Err(error) => {
                let name = program.to_string_lossy();
                log::error!(
                    "cannot run {}: {}",
                    name.split(' ').next().unwrap_or_default(),
                    error.kind()
                );
                127
            }
        };
        // Nothing may fail from here on, or the merge would be left out.
        let later = history::ids(&store)
            .unwrap_or_default()
            .into_iter()
            .filter(|id| !earlier.contains(id));
        let edits = later
            .filter_map(|id| history::entry(&store, id).ok())
            .flat_map(|entry| entry.edits);
        Ok((
            status,
            edits
                .filter(|record| record.fix == Request::JOIN)
                .map(|record| record.shown())
                .collect(),
        ))
    }
}

fn read_response(path: &Path) -> Result<Response> {
    if path == "-" {
        return Response::parse(
            "the response",
            &read_limited(std::io::stdin(), 0, &"the response")?,
        );
    }
    let file = fs_err::File::open(path).context("cannot read the response")?;
    Response::parse(
        &path.display().to_string(),
        &read_limited(file, 0, &path.display())?,
    )
}
