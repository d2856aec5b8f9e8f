//! Picks the line that says why a daemon ended.

use std::path::Path;

use crate::host::supervisor::own_lines;
use crate::kube::Component;

const LONGEST: usize = 500;
/// An ordinary error counts only if the daemon said little after it.
const LAST_LINES: usize = 4;
const ABORT: &str = "SIGABRT: abort";

/// How kubelite reports that one of its components has returned.
const KUBELITE_EXITS: [(&str, Component); 5] = [
    ("Kubelet exited", Component::Kubelet),
    ("Proxy exited", Component::Proxy),
    ("API Server exited", Component::ApiServer),
    ("Controller Manager exited", Component::ControllerManager),
    ("Scheduler exited", Component::Scheduler),
];

/// For a component that ends the whole process by itself.
const OWN_WORDS: [(&str, Component); 7] = [
    ("kubelet.go:", Component::Kubelet),
    ("controllermanager.go:", Component::ControllerManager),
    ("hooks.go:", Component::ApiServer),
    ("instance.go:", Component::ApiServer),
    ("proxier.go:", Component::Proxy),
    ("Leaderelection lost", Component::Scheduler),
    ("kubelet", Component::Kubelet),
];

const ABOUT_A_SERVER: [&str; 9] = [
    "connection refused",
    "deadline exceeded",
    "i/o timeout",
    "no route to host",
    "network is unreachable",
    "timed out waiting",
    "election lost",
    "error while dialing",
    "failed to wait for apiserver",
];

const ABOUT_THE_KUBELETS_PART: [&str; 3] =
    ["generate sandbox config", "cgroupspath", "failed to admit"];

const FAILED_HANDSHAKE: [&str; 2] = ["authentication handshake failed", "remote error: tls"];

const ABOUT_THE_RUNTIME: [&str; 5] = [
    "container runtime",
    "runtime api",
    "runtime service",
    "runtime version",
    "validate service connection",
];

#[derive(Clone, Debug, PartialEq)]
pub struct FatalLine {
    /// Without the logger's header, and with secrets hidden.
    pub text: String,
    /// The component that it comes from, if the line tells.
    pub component: Option<Component>,
    /// False for an error that the daemon may have survived, had nothing else ended it.
    pub is_certain: bool,
}

impl FatalLine {
    fn new(line: &str) -> Self {
        let mut signs = KUBELITE_EXITS.iter().chain(&OWN_WORDS);
        let sign = signs.find(|(words, _)| line.contains(words));
        Self {
            text: shortened(&plain(line)),
            component: sign.map(|(_, component)| *component),
            is_certain: true,
        }
    }

    /// Whether the daemon gave up on another server, and so may be an effect of that one's fault.
    pub fn is_about_a_server(&self) -> bool {
        let text = self.text.to_lowercase();
        ABOUT_A_SERVER.iter().any(|words| text.contains(words))
    }

    /// Whether that server was there, and TLS kept the daemon out.
    pub fn is_about_a_handshake(&self) -> bool {
        FAILED_HANDSHAKE
            .iter()
            .any(|words| self.text.contains(words))
    }

    pub fn is_about_the_runtime(&self) -> bool {
        let text = self.text.to_lowercase();
        ABOUT_THE_RUNTIME.iter().any(|words| text.contains(words))
    }

    /// Of the kubelet's complaints about a pod: one that the kubelet's own settings can be behind.
    pub fn is_about_the_kubelets_part(&self) -> bool {
        let text = self.text.to_lowercase();
        ABOUT_THE_KUBELETS_PART
            .iter()
            .any(|words| text.contains(words))
    }

    /// Whether the daemon would have ended even with all that it needs.
    pub fn is_its_own_fault(&self) -> bool {
        self.is_certain && !self.is_about_a_server() && !self.is_about_the_runtime()
    }
}

/// In the output of one start.
pub fn find(output: &str) -> Option<FatalLine> {
    let messages = messages(output);
    let last = &messages[messages.len().saturating_sub(LAST_LINES)..];
    // Whatever error an aborted daemon had just logged is not why it ended.
    let abort = output.contains(ABORT).then(|| ABORT.to_owned());
    // Kubernetes' own logger says "Shutting down" and the like after the error that caused it.
    let line = messages
        .iter()
        .rfind(|line| is_fatal(line))
        .or(abort.as_ref())
        .or_else(|| last.iter().find(|line| line.contains("Failed at step")))
        .or_else(|| last.last().filter(|line| is_bare(line)))
        .or_else(|| last.iter().rfind(|line| is_error(line)))?;
    let mut found = FatalLine::new(line);
    found.is_certain = is_fatal(line) || !is_error(line) || last.last() == Some(line);
    if found.is_about_a_server()
        && let Some(refusal) = failed_handshake(&messages)
    {
        found.text += &format!(", after {refusal}");
    }
    Some(found)
}

/// An API server that etcd's TLS keeps out ends on a bare time-out, and gives the reason only in its warnings.
fn failed_handshake(messages: &[String]) -> Option<&str> {
    let reason_in = |line: &String| FAILED_HANDSHAKE.iter().find_map(|words| line.find(words));
    let line = messages.iter().rfind(|line| {
        line.contains("grpc") && reason_in(line).is_some() && !line.contains("context ")
    })?;
    line[reason_in(line)?..].split('"').next()
}

/// For a process that lives on.
pub fn last_error(output: &str) -> Option<FatalLine> {
    let messages = messages(output);
    // containerd lives on without a plugin, and never tries it again.
    let is_about_cri = |line: &&String| {
        line.contains("failed to load plugin")
            && (line.contains(".v1.cri") || line.contains(".cri.v1"))
    };
    if let Some(line) = messages.iter().find(is_about_cri) {
        return Some(FatalLine::new(line));
    }
    let line = messages.iter().rfind(|line| is_error(line))?;
    Some(FatalLine {
        is_certain: false,
        ..FatalLine::new(line)
    })
}

/// In the kubelet's output: why it does not start this pod.
pub fn about_pod(output: &str, name: &str, manifest: &Path) -> Option<FatalLine> {
    let manifest = manifest.to_string_lossy();
    let pod = format!("pod=\"kube-system/{name}-");
    let is_about_it = |line: &&str| {
        let cannot_start = [
            "Error syncing pod",
            "Failed to admit",
            "Unable to attach or mount",
        ];
        let is_about_pod = line.contains(&pod)
            && cannot_start.iter().any(|words| line.contains(words))
            && !line.contains("CrashLoopBackOff");
        is_about_pod || (is_error(line) && line.contains(&*manifest))
    };
    let line = output.lines().rfind(is_about_it)?;
    Some(FatalLine::new(own_lines(line).first()?))
}

/// The daemon's own lines, each with the indented ones that continue it.
fn messages(output: &str) -> Vec<String> {
    let mut messages: Vec<String> = Vec::new();
    for line in own_lines(output) {
        match messages.last_mut() {
            Some(last) if line.starts_with(char::is_whitespace) => {
                *last += " ";
                *last += line.trim();
            }
            _ => messages.push(line),
        }
    }
    messages
}

/// The letter of a line such as `E0102 15:04:05.000000 1 file.go:1] text`.
fn severity(line: &str) -> Option<char> {
    let (date, _) = line.split_once(' ')?;
    let digits = date.strip_prefix(['I', 'W', 'E', 'F'])?;
    let is_date = digits.len() == 4 && digits.bytes().all(|byte| byte.is_ascii_digit());
    if is_date { date.chars().next() } else { None }
}

fn is_fatal(line: &str) -> bool {
    const STARTS: [&str; 9] = [
        "flag provided but not defined",
        "flag needs an argument",
        "invalid value ",
        "invalid boolean value ",
        "Error: ",
        "error: ",
        "panic: ",
        "fatal error: ",
        "containerd: ",
    ];
    const SIGNS: [&str; 13] = [
        // etcd logs these as warnings, and exits.
        "failed to verify flags",
        "error verifying flags",
        "--advertise-client-urls is required",
        // The kubelet exits after these, while its other threads go on logging.
        "Failed to start ContainerManager",
        "Failed to start cAdvisor",
        "Failed to listen and serve",
        "Failed to initialize internal modules",
        "Failed to run kubelet",
        "\"command failed\"",
        "\"level\":\"fatal\"",
        "\"level\":\"panic\"",
        "level=fatal",
        " C | ",
    ];
    severity(line) == Some('F')
        || STARTS.iter().any(|start| line.starts_with(start))
        || SIGNS.iter().any(|sign| line.contains(sign))
}

fn is_error(line: &str) -> bool {
    const SIGNS: [&str; 4] = ["\"level\":\"error\"", "level=error", " E | ", "\"err\":"];
    severity(line) == Some('E') || SIGNS.iter().any(|sign| line.contains(sign))
}

/// Printed past every logger, as a program's last error often is.
fn is_bare(line: &str) -> bool {
    let is_logged = severity(line).is_some()
        || line.starts_with(|first: char| first == '{' || first.is_ascii_digit())
        || line.starts_with("time=");
    !is_logged && !line.contains("has been deprecated")
}

fn plain(line: &str) -> String {
    let mut text = line;
    if severity(line).is_some()
        && let Some((_, message)) = line.split_once("] ")
    {
        text = message;
    }
    if line.starts_with("time=")
        && let Some((_, message)) = line.split_once(" msg=")
    {
        text = message;
    }
    if let Ok(fields) = serde_json::from_str::<serde_json::Value>(line)
        && let Some(message) = fields["msg"].as_str()
    {
        return match ["err", "error", "environment-variable"]
            .iter()
            .find_map(|key| fields[key].as_str())
        {
            Some(error) => format!("{message}: {error}"),
            None => message.into(),
        };
    }
    if let Some(error) = text.strip_prefix("\"command failed\" err=") {
        let quoted = error
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'));
        let on_many_lines = error
            .strip_prefix('<')
            .and_then(|rest| rest.strip_suffix('>'));
        text = quoted.or(on_many_lines).unwrap_or(error);
    }
    let text = text.strip_prefix("Error: ").unwrap_or(text);
    let mut text = pod_error(text).unwrap_or(text).trim().to_owned();
    // Each error that quotes another escapes its quotes once more.
    while text.contains("\\\"") {
        text = text.replace("\\\"", "\"");
    }
    text
}

/// The kubelet's complaint about a pod, without the pod's name and id.
fn pod_error(text: &str) -> Option<&str> {
    let rest = text.strip_prefix("\"Error syncing pod, skipping\" err=\"")?;
    let (error, _) = rest.rsplit_once("\" pod=\"")?;
    Some(error)
}

/// Go wraps an error from the outside in, so both ends matter.
fn shortened(text: &str) -> String {
    if text.len() <= LONGEST {
        return text.into();
    }
    let head = &text[..text.floor_char_boundary(LONGEST * 3 / 5)];
    let tail = &text[text.floor_char_boundary(text.len() - LONGEST * 2 / 5)..];
    format!("{head} ... {tail}")
}
