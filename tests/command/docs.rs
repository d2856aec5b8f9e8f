//! The docs' examples and links.

use std::path::{Path, PathBuf};

use crate::history::with_fixture;
use crate::support::{CONFIG, Role, Tree};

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

#[test]
fn each_example_of_hook_on_a_node_works() {
    let mut count = 0;
    for (path, page) in pages() {
        for block in blocks(&page, "sh") {
            let node = if path.ends_with("static-pods.md") {
                Tree::kubeadm(Role::ControlPlane)
            } else {
                with_fixture("last-good")
            };
            for flag in ["--v=1", "--cluster-domain=a", "--max-pods=3"] {
                node.run(&format!("hook args set kubelet -- {flag}"))
                    .exits(0);
            }
            for line in block.lines().filter(|line| line.starts_with("sudo hook ")) {
                let command = line["sudo ".len()..].split(['#', '>', '|']).next().unwrap();
                // `Tree::run` asks for JSON.
                if command.contains("--prometheus") {
                    continue;
                }
                let ran = node.run(command.replace(" --json", "").trim());
                assert!(matches!(ran.code, 0 | 1), "{path:?}: {line}{ran}");
                count += 1;
            }
        }
    }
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
