//! The docs' examples and links.

use std::path::{Path, PathBuf};

use crate::history::with_fixture;
use crate::support::{CONFIG, Ran, Role, Tree};

const REPO: &str = env!("CARGO_MANIFEST_DIR");

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs_err::read_dir(Path::new(REPO).join("docs")).unwrap();
    let mut paths: Vec<PathBuf> = docs.map(|entry| entry.unwrap().path()).collect();
    paths.push(Path::new(REPO).join("README.md"));
    let read = |path: PathBuf| (path.clone(), fs_err::read_to_string(path).unwrap());
    paths.into_iter().map(read).collect()
}

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fence = format!("```{language}\n");
    let starts = page.split(&fence).skip(1);
    starts
        .map(|rest| rest.split("```").next().unwrap())
        .collect()
}

/// An example exits 0, unless its comment says "exits 1".
#[test]
fn each_example_of_hook_on_a_node_works() {
    let mut count = 0;
    let mut wrong = Vec::new();
    for (path, page) in pages() {
        for block in blocks(&page, "sh") {
            let node = if block.contains("kube-apiserver") {
                Tree::kubeadm(Role::ControlPlane)
            } else if block.contains("hook restore") {
                with_fixture("last-good")
            } else {
                Tree::microk8s("1.34.3", Role::Worker)
            };
            for flag in ["--event-qps=1", "--cluster-domain=a", "--max-pods=3"] {
                node.run(&format!("hook args set kubelet -- {flag}"))
                    .exits(0);
            }
            for line in block.lines().filter(|line| line.starts_with("sudo hook ")) {
                let command = line["sudo ".len()..].split(['#', '>', '|']).next().unwrap();
                // `Tree::run` asks for JSON.
                if command.contains("--prometheus") {
                    continue;
                }
                let command = node
                    .command(command.replace(" --json", "").trim())
                    .env("VISUAL", "true");
                let ran = Ran::of(&command);
                if ran.code != i32::from(line.contains("exits 1")) {
                    wrong.push(format!("{path:?}: {line}: {}", ran.code));
                }
                count += 1;
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(count >= 15, "{count}");
}

#[test]
fn the_sample_settings_and_the_sample_patch_are_accepted() {
    let sample = |name: &str| {
        let page = fs_err::read_to_string(Path::new(REPO).join("docs").join(name)).unwrap();
        blocks(&page, "toml")[0].to_owned()
    };
    let node = Tree::microk8s("1.28.3", Role::Worker);
    node.write(CONFIG, sample("reference.md"))
        .append("kubelet", "--max-pods=110\n")
        .write(
            "/etc/nodehooks/patches.d/more-pods.toml",
            sample("tracks.md"),
        );
    node.run("hook repair --only more-pods").exits(0);
    assert!(node.read("kubelet").contains("--max-pods=250"));
}

fn anchor(heading: &str) -> String {
    let title = heading.trim_start_matches('#').trim().to_lowercase();
    let kept = title.replace(|c: char| !c.is_alphanumeric() && !" -".contains(c), "");
    kept.replace(' ', "-")
}

#[test]
fn each_link_leads_somewhere() {
    for (path, page) in pages() {
        for rest in page.split("](").skip(1) {
            let link = rest.split(')').next().unwrap();
            let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => path.clone(),
                _ => path.with_file_name(file),
            };
            let text = fs_err::read_to_string(target).unwrap();
            let mut headings = text.lines().filter(|line| line.starts_with('#'));
            assert!(
                fragment.is_empty() || headings.any(|heading| anchor(heading) == fragment),
                "{path:?}: {link}"
            );
        }
    }
}

#[test]
fn the_readmes_git_hook_stops_a_bad_kubeadm_file() {
    let readme = fs_err::read_to_string(Path::new(REPO).join("README.md")).unwrap();
    let script = blocks(&readme, "sh")
        .into_iter()
        .find(|it| it.starts_with("#!"))
        .unwrap();
    let repo = Tree::empty("/");
    let binaries = Path::new(env!("CARGO_BIN_EXE_hook")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let run = |line: &str| {
        Ran::of(
            &duct::cmd!("sh", "-ec", line)
                .dir(repo.path("/"))
                .env("PATH", &path),
        )
    };
    run("git init -q").exits(0);
    repo.script("/.git/hooks/pre-commit", script);
    for (flag, status) in [("event-tll", 1), ("event-ttl", 0)] {
        let text = format!(
            "apiVersion: kubeadm.k8s.io/v1beta3\nkind: ClusterConfiguration\napiServer:\n  extraArgs:\n    {flag}: 2h\n"
        );
        repo.write("/kubeadm.yaml", text);
        run("git add . && git -c user.name=test -c user.email=test@example.test commit -m test")
            .exits(status);
    }
}
