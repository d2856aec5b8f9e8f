//! The checks of values and of conflicts, against a table of edits, and their own tables against the schema.

use clap::ValueEnum;

use super::rules::Rule;
use crate::checks::condition::Condition;
use crate::checks::conflicts;
use crate::checks::in_force::has_track;
use crate::finding::{Finding, FindingKind};
use crate::kube::{self, Component, Minor, Tracks, table};
use crate::node::tests::Machine;

const VERDICTS: &str = include_str!("../../../tests/fixtures/value-verdicts.tsv");
const ARGS: &str = "/var/snap/microk8s/current/args";
const APISERVER: &str = "--etcd-servers=http://127.0.0.1:2379 --service-account-issuer=https://k \
    --service-account-key-file=/k --service-account-signing-key-file=/k --advertise-address=10.0.0.10";
const KUBECONFIG: &str = "current-context: a\ncontexts: [{name: a, context: {cluster: a}}]\n\
    clusters: [{name: a, cluster: {server: 'https://127.0.0.1:6443'}}]\n";

/// Each fault, with the id of its check.
fn faults(component: &str, track: &str, edit: &str) -> Vec<(&'static str, Finding)> {
    let machine = Machine::snap("microk8s", ARGS);
    let snap = format!("version: v{track}.0\n");
    machine.write("/snap/microk8s/current/meta/snap.yaml", &snap);
    machine.write("/kubeconfig", KUBECONFIG);
    let proxy = "apiVersion: kubeproxy.config.k8s.io/v1alpha1\nkind: KubeProxyConfiguration\n";
    machine.write("/proxy.yaml", proxy);
    let one_per_line = |flags: &str| flags.replace(" --", "\n--") + "\n";
    machine.write(&format!("{ARGS}/kube-apiserver"), &one_per_line(APISERVER));

    let flags = if edit.contains(": ") {
        let head = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";
        let config = format!("{head}{}\n", edit.replace(';', "\n"));
        machine.write("/kubelet.yaml", &config);
        "--config=/kubelet.yaml".into()
    } else if component == "kube-apiserver" {
        machine.write(&format!("{ARGS}/kubelet"), "--kubeconfig=/kubeconfig\n");
        format!("{APISERVER} {edit}")
    } else {
        edit.into()
    };
    machine.write(&format!("{ARGS}/{component}"), &one_per_line(&flags));

    let node = machine.node("microk8s");
    let mut faults = Vec::new();
    for check in [super::CHECK, conflicts::CHECK] {
        let found = check.run(&node).into_iter();
        let manual = found.filter(|finding| finding.kind == FindingKind::Manual);
        faults.extend(manual.map(|finding| (check.id, finding)));
    }
    faults
}

#[test]
fn each_fatal_edit_is_named_once_and_no_other() {
    let mut wrong = Vec::new();
    for [component, track, check, edit] in table(VERDICTS) {
        let found = faults(component, track, edit);
        let setting = edit.split(['=', ':']).next().unwrap();
        let is_right = match &found[..] {
            [] => check == "-",
            [(id, finding)] => {
                *id == check
                    && finding.problem.contains(setting)
                    && finding.fatal_to.map(Component::name) == Some(component)
            }
            _ => false,
        };
        if !is_right {
            let said: Vec<String> = found.iter().map(|(_, one)| one.located()).collect();
            wrong.push(format!("{component} {track} {edit}: {said:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_finding_gives_the_line_of_the_item_and_the_nearest_choice() {
    let edit = "--enable-admission-plugins=NodeRestrictions --enable-admission-plugins=Priority";
    let (_, finding) = &faults("kube-apiserver", "1.31", edit)[0];
    let said = finding.with_remedy();
    assert!(said.contains("kube-apiserver:6: "), "{said}");
    assert!(said.ends_with("the nearest is NodeRestriction"), "{said}");
}

#[test]
fn a_secret_in_a_bad_value_is_not_shown() {
    let edit = "--oidc-issuer-url=http://me:hunter2@id.example.test --oidc-client-id=k8s";
    let (_, finding) = &faults("kube-apiserver", "1.31", edit)[0];
    assert!(!finding.with_remedy().contains("hunter2"));
}

/// A row with a misspelt flag or component would silently never apply.
#[test]
fn each_rule_is_about_flags_that_exist() {
    let exists = |name: &str, components: &str, tracks: &str| {
        assert!(tracks.is_empty() || tracks.parse::<Tracks>().is_ok());
        let minors = (kube::OLDEST.0..=kube::NEWEST.0).map(Minor);
        let minors: Vec<Minor> = minors.filter(|minor| has_track(tracks, *minor)).collect();
        let has_it = |short_name: &str| {
            let all = Component::value_variants().iter();
            let mut named = all.filter(|one| one.name().trim_start_matches("kube-") == short_name);
            let component = *named.next().unwrap();
            let mut types = minors.iter();
            types.any(|minor| kube::flag_type(component, name, *minor).is_some())
        };
        let owners = components.split(',').filter(|one| has_it(one)).count();
        let is_flag = !name.starts_with("gate:");
        assert!(!is_flag || owners > 0, "{name}");
    };
    let names_in = |cell| Condition::all(cell).flat_map(Condition::names);
    for [names, components, tracks, part, rule, when] in table(super::RULES) {
        assert!(["", "even-empty", "items", "keys", "values"].contains(&part));
        // This panics on a rule that does not exist.
        Rule::new(rule, Some(Minor(31))).wanted("é");
        for name in names.split(' ').chain(names_in(when)) {
            exists(name, components, tracks);
        }
    }
    for [components, tracks, conflict, when, remedy] in table(conflicts::RULES) {
        assert!(!remedy.is_empty(), "{conflict}");
        for name in names_in(conflict).chain(names_in(when)) {
            exists(name, components, tracks);
        }
    }
}
