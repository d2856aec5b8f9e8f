//! The crate and the snap, as users get them.

use tempfile::TempDir;

use crate::lab::{BINARIES, BUILT, REPO, SIZE_BUDGET, SNAP, sh};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn installs_four_working_binaries(source: &str) {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().display();
    // Every install is a debug build in the same folder, so the dependencies are compiled once.
    let target = concat!(env!("CARGO_TARGET_TMPDIR"), "/install");
    sh(&format!(
        "cd {root}
         cargo install --quiet --locked --debug --root . --target-dir {target} {source}"
    ));
    assert_eq!(sh(&format!("ls {root}/bin")), BINARIES.join("\n"));
    let demo = sh(&format!("TMPDIR={root} {root}/bin/hook demo"));
    assert!(demo.contains("1 file changed"), "{demo}");
}

#[test]
fn cargo_installs_from_the_packaged_crate() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().display();
    sh(&format!(
        "cd {REPO}
         cargo package --quiet --no-verify --allow-dirty --target-dir {folder}
         tar -C {folder} -xf {folder}/package/*.crate"
    ));
    installs_four_working_binaries(&format!("--path {folder}/nodehooks-{VERSION}"));
}

#[test]
fn cargo_installs_from_git() {
    installs_four_working_binaries(&format!("--git file://{REPO}"));
}

fn unpacked_snap() -> TempDir {
    let tree = tempfile::tempdir().unwrap();
    sh(&format!(
        "unsquashfs -q -f -d {} {}",
        tree.path().display(),
        SNAP.display()
    ));
    tree
}

const COMPARE_METADATA: &str = "
import os, sys, yaml

snapcraft_yaml, version = sys.argv[1:]
described = yaml.safe_load(open(snapcraft_yaml))
packed = yaml.safe_load(open('meta/snap.yaml'))

parts = described.pop('parts').values()
assert [part['override-build'].split()[0] for part in parts] == ['snap/stage']
assert packed.pop('architectures')
assert packed == described
assert packed['version'] == version
for app in packed['apps'].values():
    for path in app.values():
        assert os.path.isfile(path), path
";

#[test]
fn the_packed_snap_is_what_snapcraft_yaml_describes() {
    let tree = unpacked_snap();
    let snapcraft_yaml = format!("{REPO}/snap/snapcraft.yaml");
    duct::cmd!(
        "/usr/bin/python3",
        "-c",
        COMPARE_METADATA,
        snapcraft_yaml,
        VERSION
    )
    .dir(tree.path())
    .run()
    .unwrap();
    sh(&format!(
        "cd {}
         diff -r meta/hooks {REPO}/snap/hooks
         grep -q 'HOOK REPAIR' share/man/man1/hook.1",
        tree.path().display()
    ));
}

#[test]
fn the_snaps_binaries_are_static() {
    let tree = unpacked_snap();
    for name in BINARIES {
        // With nothing else in the root, only a static binary runs.
        let version = sh(&format!(
            "chroot {} /bin/{name} --version",
            tree.path().display()
        ));
        assert!(version.starts_with(name), "{version}");
    }
}

#[test]
fn each_binary_is_within_the_size_budget() {
    for name in BINARIES {
        let size = fs_err::metadata(BUILT.join(name)).unwrap().len();
        assert!(size <= SIZE_BUDGET, "{name} has {size} bytes");
    }
}
