//! `hook demo`: the real repair, on a sample worker in a temporary folder.

use anyhow::Result;

use super::Common;
use crate::host::{Host, OWN_SNAP, Snap, own_name};
use crate::report::Style;
use crate::run::{self, Job};

const SNAP: &str = "var/snap/microk8s/7000";
const FILES: [(&str, &str); 5] = [
    ("etc/hostname", "worker-1\n"),
    (
        "snap/microk8s/current/meta/snap.yaml",
        "name: microk8s\nversion: v1.26.15\nconfinement: classic\n",
    ),
    ("var/snap/microk8s/current/var/lock/clustered.lock", ""),
    (
        "var/snap/microk8s/current/args/kubelet",
        "--kubeconfig=${SNAP_DATA}/credentials/kubelet.config\n--max-pods=200\n",
    ),
    (
        "var/snap/microk8s/current/args/kube-proxy",
        "--kubeconfig=${SNAP_DATA}/credentials/proxy.config\n--hostname-override=10.0.0.12\n",
    ),
];

pub fn run(common: &Common) -> Result<u8> {
    anyhow::ensure!(
        common.root.is_none(),
        "the demo makes its own folder; leave out --root"
    );
    // The folder is kept, so that the commands below work.
    let root = tempfile::Builder::new()
        .prefix("nodehooks-demo-")
        .tempdir()?
        .keep();
    fs_err::create_dir_all(root.join(SNAP))?;
    fs_err::os::unix::fs::symlink("7000", root.join(SNAP).with_file_name("current"))?;
    for (path, text) in FILES {
        fs_err::create_dir_all(root.join(path).with_file_name(""))?;
        fs_err::write(root.join(path), text)?;
    }
    let job = Job {
        command: "hook repair",
        only: Some(&["node-name".into()]),
        ..Job::default()
    };
    let report = run::repair(&Host::new(Some(root.clone())), &job);

    let hook = own_command();
    let root = root.display();
    common.print_painted(&report, || {
        format!(
            "A sample MicroK8s worker, broken as a join leaves it, is in {root}\n\n{}\n\
             Try next:\n  {hook} history --root {root}\n  {hook} undo --root {root}\n  {hook} check --root {root}\n",
            report.text(Style::for_stdout())
        )
    });
    if let Some(error) = &report.error {
        log::error!("{error}");
    }
    Ok(report.exit_status())
}

/// What the reader has to type to run this program again.
fn own_command() -> String {
    if std::env::var_os("CARGO").is_some() {
        return "cargo run -q --".into();
    }
    if Snap::from_environment().is_some_and(|snap| snap.name == OWN_SNAP) {
        return own_name().into();
    }
    std::env::args().next().unwrap_or("hook".into())
}
