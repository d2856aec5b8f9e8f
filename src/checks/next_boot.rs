//! What a boot brings back, and the kubelet then refuses: sysctls and swap.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::condition::Condition;
use super::in_force::InForce;
use super::{Basis, Check};
use crate::finding::{Fault, Finding};
use crate::host::clock::Uptime;
use crate::host::{Disk, processes};
use crate::kube::Component::Kubelet;
use crate::node::{Node, is_null, unit_files};
use crate::syntax::Place;

pub const CHECK: Check = Check {
    id: "next-boot",
    summary: "Find a kubelet that works only until the next boot",
    explanation: "With protectKernelDefaults the kubelet exits unless six sysctls have exactly the values that it would \
        otherwise set itself. So switching that on works until a boot, unless sysctl.d has them. The kubelet also exits \
        on swap that /etc/fstab brings back, unless failSwapOn is false.",
    basis: Basis::Files,
    find,
};

const PROTECT: &str = "protect-kernel-defaults";
const TUNABLES: [(&str, &str); 6] = [
    ("vm.overcommit_memory", "1"),
    ("vm.panic_on_oom", "0"),
    ("kernel.panic", "10"),
    ("kernel.panic_on_oops", "1"),
    ("kernel.keys.root_maxkeys", "1000000"),
    ("kernel.keys.root_maxbytes", "25000000"),
];
/// No distribution's kernel starts with the kubelet's values for these.
const NEVER_RIGHT_BY_DEFAULT: [&str; 2] = ["vm.overcommit_memory", "kernel.panic"];
/// Of two files with one name, the one in the earlier folder counts.
const SYSCTL_FOLDERS: [&str; 5] = [
    "/etc/sysctl.d",
    "/run/sysctl.d",
    "/usr/local/lib/sysctl.d",
    "/usr/lib/sysctl.d",
    "/lib/sysctl.d",
];
const UNITS: &str = "/etc/systemd/system";

fn find(node: &Node) -> Vec<Finding> {
    let Ok(daemon) = node.daemon(Kubelet) else {
        return Vec::new();
    };
    let kubelet = InForce::of(node, daemon.clone());
    [sysctls(&kubelet), swap(&kubelet)]
        .into_iter()
        .flatten()
        .collect()
}

pub fn refuses_swap(node: &Node) -> bool {
    node.daemon(Kubelet).is_ok_and(|it| {
        Condition::all_hold("fail-swap-on(true)=true", &InForce::of(node, it.clone()))
    })
}

fn sysctls(kubelet: &InForce) -> Option<Finding> {
    if !Condition::all_hold("protect-kernel-defaults=true", kubelet) {
        return None;
    }
    let disk = &kubelet.node.files.disk;
    let lines: Vec<String> = TUNABLES
        .iter()
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    let remedy = format!(
        "run `printf '%s\\n' {} >/etc/sysctl.d/99-zz-kubelet.conf; sysctl --system`, and take other values out of /etc/sysctl.conf",
        lines.join(" ")
    );
    for (name, wanted) in TUNABLES {
        if let Some(now) = disk.text(&format!("/proc/sys/{}", name.replace('.', "/")))
            && now.trim() != wanted
        {
            let problem = format!(
                "protectKernelDefaults is on and the sysctl {name} is {}, not {wanted}, so the kubelet does not start",
                now.trim()
            );
            return Some(kubelet.fatal(Finding::manual(problem, remedy), PROTECT, "now", ""));
        }
    }

    let at_boot = sysctls_at_boot(disk);
    // A kubelet that has come through a boot on these files gets the values in some other way.
    let is_edited = |path: &PathBuf| {
        disk.last_change(path)
            .is_some_and(|it| Uptime::of(it) > processes::boot())
    };
    let is_untried = disk.is_live() && is_edited(&kubelet.place(PROTECT).file);
    let command_line = disk.text("/proc/cmdline").unwrap_or_default();
    let (what, place) = TUNABLES
        .iter()
        .find_map(|(name, wanted)| match at_boot.get(*name) {
            Some((value, place)) if value != wanted => Some((
                format!("sets the sysctl {name} to {value}, not {wanted}"),
                place.clone(),
            )),
            None if is_untried
                && NEVER_RIGHT_BY_DEFAULT.contains(name)
                && !command_line.contains(&format!("{}={wanted}", name.rsplit('.').next()?)) =>
            {
                Some((
                    format!("does not set the sysctl {name} to {wanted}"),
                    kubelet.place(PROTECT),
                ))
            }
            _ => None,
        })?;
    let problem = format!(
        "protectKernelDefaults is on and a boot {what}, so the kubelet does not start after it"
    );
    Some(
        Finding::manual(problem, remedy)
            .about(Fault::of_setting(Kubelet, PROTECT, "boot"))
            .at(place)
            .if_read(kubelet.node, Kubelet),
    )
}

fn sysctls_at_boot(disk: &Disk) -> BTreeMap<String, (String, Place)> {
    let mut by_name = BTreeMap::new();
    for folder in SYSCTL_FOLDERS {
        for path in disk
            .list_by_extension(Path::new(folder), "conf")
            .unwrap_or_default()
        {
            by_name
                .entry(path.file_name().unwrap_or_default().to_owned())
                .or_insert(path);
        }
    }
    // Most distributions link to it under this name.
    by_name
        .entry("99-sysctl.conf".into())
        .or_insert("/etc/sysctl.conf".into());
    let mut values = BTreeMap::new();
    for file in by_name.into_values() {
        for (text, line) in disk.text(&file).unwrap_or_default().lines().zip(1..) {
            if let Some((name, value)) = text.split_once('=') {
                let name = name.trim().trim_start_matches('-').replace('/', ".");
                values.insert(
                    name,
                    (
                        value.trim().to_owned(),
                        Place {
                            file: file.clone(),
                            line: Some(line),
                        },
                    ),
                );
            }
        }
    }
    values
}

fn swap(kubelet: &InForce) -> Option<Finding> {
    const FSTAB: &str = "/etc/fstab";
    let node = kubelet.node;
    let disk = &node.files.disk;
    let table = disk.text(FSTAB)?;
    let (_, line) =
        table.lines().zip(1..).find(
            |(row, _)| match Vec::from_iter(row.split_whitespace())[..] {
                [device, _, "swap", ref rest @ ..] if !device.starts_with('#') => {
                    let is_gone = disk.is_live()
                        && device.starts_with('/')
                        && !disk.exists(Path::new(device));
                    !is_gone
                        && !rest
                            .first()
                            .is_some_and(|options| options.contains("noauto"))
                }
                _ => false,
            },
        )?;
    // The live check speaks of swap that is on.
    let is_on = disk
        .text("/proc/swaps")
        .is_some_and(|it| it.lines().count() > 1);
    if is_on || !refuses_swap(node) || is_swap_kept_off(kubelet) {
        return None;
    }
    let problem = "the next boot turns this swap on and failSwapOn is not false, so the kubelet does not start after it";
    let remedy = "put a # before this line, or run `hook args set kubelet -- --fail-swap-on=false`";
    let finding =
        Finding::manual(problem, remedy).about(Fault::of_setting(Kubelet, "fail-swap-on", "boot"));
    Some(
        finding
            .at(Place {
                file: FSTAB.into(),
                line: Some(line),
            })
            .if_read(node, Kubelet),
    )
}

/// By a masked unit, or by anything that runs swapoff at a boot.
fn is_swap_kept_off(kubelet: &InForce) -> bool {
    let files = &kubelet.node.files;
    let units = files.disk.list(Path::new(UNITS)).unwrap_or_default();
    let is_of_swap = |path: &&PathBuf| {
        path.ends_with("swap.target") || path.extension().is_some_and(|it| it == "swap")
    };
    if units
        .iter()
        .filter(is_of_swap)
        .any(|path| is_null(files, path))
    {
        return true;
    }
    let service = kubelet.daemon.supervisor.service_to_restart();
    let own = service
        .and_then(|it| unit_files(files, &it.unit).ok())
        .unwrap_or_default();
    let others = [
        "/etc/rc.local",
        "/etc/crontab",
        "/var/spool/cron/crontabs/root",
        "/var/spool/cron/root",
    ]
    .map(PathBuf::from);
    let mut scripts = own
        .iter()
        .map(|it| &it.path)
        .chain(&units)
        .chain(&others)
        .filter_map(|path| files.disk.text(path));
    scripts.any(|text| {
        text.lines()
            .any(|line| line.contains("swapoff") && !line.starts_with('#'))
    })
}
