use super::{Context, Fix, copies};
use crate::finding::{Attention, Fault, Finding, FindingKind};
use crate::node::{ConfigFault, ConfigFaultKind, Daemon, Damage, DamageKind, Node};
use crate::syntax::Place;
use crate::syntax::args::{Ambiguity, Op, SyntaxFault, SyntaxFix};

pub const FIX: Fix = Fix {
    id: "args-syntax",
    summary: "Correct an args file that its daemon cannot read",
    explanation: "Each distribution reads its args files in its own way, and a slip that looks harmless stops the \
        daemon at its next start. The fix corrects what has only one reading: a byte order mark, a comment after a \
        flag or two spaces under kubelite, `--bool false`, Windows line ends or an unquoted < in a shell-read file, \
        and a flag that a script glued to an unterminated line. Where k8sd compares the file with the \
        running daemon, each flag becomes --name=\"value\" on a line of its own. Anything else is left for a person.",
    needs: Attention::Unattended,
    find,
};

fn find(node: &Node, context: &Context) -> Vec<Finding> {
    if !node.is_set_up() {
        return Vec::new();
    }
    let mut found = Vec::new();
    for daemon in context.daemons(node) {
        if let Some(damage) = daemon.damage() {
            found.extend(damaged(node, context, daemon, &damage));
            continue;
        }
        for fault in &daemon.config().faults {
            found.extend(unreadable_config(node, daemon, fault));
        }
        let faults = daemon.syntax_faults();
        for fix in faults.fixes {
            found.push(fixable(node, daemon, fix));
        }
        for ambiguity in faults.ambiguities {
            found.push(ambiguous(node, context, daemon, ambiguity));
        }
        for line in faults.dropped_lines {
            let fault = Fault::DoubtfulAmbiguity(daemon.component);
            found.push(
                Finding::manual(line.problem, line.remedy)
                    .about(fault)
                    .at(line.place),
            );
        }
        for place in faults.not_plain {
            found.push(not_plain(node, daemon, place));
        }
    }
    // Daemons that share a file, and variables that do, would each report its fault.
    found.dedup_by(|one, other| {
        one.kind == FindingKind::Manual
            && one.place.is_some()
            && one.place == other.place
            && one.problem == other.problem
    });
    found
}

fn damaged(node: &Node, context: &Context, daemon: &Daemon, damage: &Damage) -> Option<Finding> {
    let component = daemon.component;
    let finding = match &damage.kind {
        DamageKind::Unreadable(error) => Finding::manual(error, ""),
        DamageKind::Broken {
            problem, remedy, ..
        } => Finding::manual(problem, remedy).at(damage.place()),
        DamageKind::Unknown { why, .. } => {
            let what = format!("{component}'s flags");
            return Some(Finding::unchecked(&what, why).at(damage.place()));
        }
        DamageKind::Requires { missing, .. } if node.awaits_setup() => {
            let problem = format!(
                "{} does not exist yet, as the node is not set up",
                missing.display()
            );
            return Some(Finding::note(problem, "").at(damage.place()));
        }
        DamageKind::Requires { missing, .. } => {
            let problem = format!(
                "{} is missing, and {component} is not started without it",
                missing.display()
            );
            let remedy =
                "restore the file, or put - before its path and run `systemctl daemon-reload`";
            Finding::manual(problem, remedy).at(damage.place())
        }
        _ if daemon.is_static_pod() => {
            let problem = format!(
                "{}, so this control plane has no {component}",
                damage.describe()
            );
            if node.awaits_setup() {
                return Some(Finding::note(problem, ""));
            }
            let remedy = match (context.saved_copy)(&damage.path) {
                Some(copy) => format!("restore it from {}", copy.display()),
                None => "put it back, or have the tool that set up the node write it again".into(),
            };
            Finding::manual(problem, remedy).at(Place::file(&damage.path))
        }
        _ if !component.runs_on(node.role) => return None,
        _ => {
            let problem = format!(
                "{}, so {component} would start without its arguments",
                damage.describe()
            );
            let remedy = match copies::best(node, context, daemon, &damage.path) {
                Some(copy) => format!("restore it from {copy}"),
                None => "restore it from another node of the cluster; this one has no copy".into(),
            };
            Finding::manual(problem, remedy)
        }
    };
    Some(
        finding
            .about(Fault::DamagedSource(component))
            .fatal(node, component),
    )
}

fn unreadable_config(node: &Node, daemon: &Daemon, fault: &ConfigFault) -> Option<Finding> {
    let component = daemon.component;
    let problem = &fault.problem;
    let about = Fault::UnreadableFile(fault.path.clone());
    Some(match fault.kind {
        // The check `config-files` reports it.
        ConfigFaultKind::Malformed => return None,
        ConfigFaultKind::UnknownPath | ConfigFaultKind::Unreadable => {
            Finding::unchecked(&format!("{component}'s config files"), problem)
        }
        ConfigFaultKind::Missing if node.awaits_setup() => Finding::note(
            format!("{problem}, as this node has yet to be initialised or joined"),
            "",
        ),
        ConfigFaultKind::Missing | ConfigFaultKind::Empty => {
            let problem = format!("{problem}, so {component} does not start");
            let remedy = "restore it, or take out the setting that names it";
            Finding::manual(problem, remedy)
                .about(about)
                .fatal(node, component)
        }
    })
}

fn fixable(node: &Node, daemon: &Daemon, fix: SyntaxFix) -> Finding {
    let component = daemon.component;
    let fault = fix.fault;
    let place = fix.place.clone();
    let op = Op::FixSyntax(fix);
    let finding = if fault == SyntaxFault::NotPlain {
        Finding::edit(restarted_for_good(node, daemon), component, op)
    } else {
        let problem = format!(
            "{}, so {component} fails at its next start",
            fault.problem()
        );
        Finding::edit(problem, component, op).fatal(node, component)
    };
    finding.about(Fault::Syntax(component, fault)).at(place)
}

fn not_plain(node: &Node, daemon: &Daemon, place: Place) -> Finding {
    let remedy = format!(
        "{}, with no variable or command",
        SyntaxFault::NotPlain.remedy()
    );
    Finding::manual(restarted_for_good(node, daemon), remedy)
        .about(Fault::Syntax(daemon.component, SyntaxFault::NotPlain))
        .at(place)
        .if_read(node, daemon.component)
}

fn restarted_for_good(node: &Node, daemon: &Daemon) -> String {
    format!(
        "{}, so {} cannot match it with the running {}, and may restart that every few minutes",
        SyntaxFault::NotPlain.problem(),
        node.profile.compared_by.as_deref().unwrap_or_default(),
        daemon.component
    )
}

fn ambiguous(node: &Node, context: &Context, daemon: &Daemon, ambiguity: Ambiguity) -> Finding {
    let component = daemon.component;
    let Ambiguity {
        place,
        problem,
        fatal,
        ..
    } = ambiguity;
    let mut remedy = format!(
        "write each flag as --name=value, {}",
        daemon.flag_position()
    );
    let bytes = node
        .files
        .read(&place.file)
        .ok()
        .flatten()
        .unwrap_or_default();
    let is_torn = bytes.contains(&0);
    if is_torn || !bytes.is_ascii() {
        remedy += ", and save the file as UTF-8 with plain quotes and dashes";
    }
    if is_torn && let Some(copy) = copies::best(node, context, daemon, &place.file) {
        remedy += &format!(", or restore the file from {copy}");
    }
    if fatal {
        let problem = format!("{problem}, so {component} does not start");
        Finding::manual(problem, remedy)
            .about(Fault::FatalAmbiguity(component))
            .at(place)
            .fatal(node, component)
    } else {
        let problem = format!("{problem}, so {component} may not start");
        Finding::manual(problem, remedy)
            .about(Fault::DoubtfulAmbiguity(component))
            .at(place)
            .if_read(node, component)
    }
}
