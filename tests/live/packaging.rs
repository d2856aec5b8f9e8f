//! The crate, the snaps and the packages, as users get them.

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

/// Fails where building for arm64 would be the only release build, and so a long surprise.
fn for_arm64(script: &str) -> String {
    let is_set = |name| std::env::var_os(name).is_some();
    assert!(
        !is_set("NODEHOOKS_BINARIES") || is_set("NODEHOOKS_CROSS_BINARIES"),
        "set NODEHOOKS_CROSS_BINARIES too, to the folder that `snap/build arm64` prints"
    );
    sh(&format!("set -o pipefail; {REPO}/{script} | tail -n 1"))
}

#[test]
fn the_arm64_snap_runs_the_demo_and_is_within_the_size_budget() {
    let snap = for_arm64("snap/pack arm64");
    assert!(snap.ends_with(&format!("nodehooks_{VERSION}_arm64.snap")));
    let tree = tempfile::tempdir().unwrap();
    let demo = sh(&format!(
        "cd {}
         unsquashfs -q -f -d . {snap}
         grep -qx 'architectures: .arm64.' meta/snap.yaml
         qemu-aarch64 bin/nodehooks demo",
        tree.path().display()
    ));
    assert!(demo.contains("1 file changed"), "{demo}");
    for name in BINARIES {
        let size = fs_err::metadata(tree.path().join("bin").join(name))
            .unwrap()
            .len();
        assert!(size <= SIZE_BUDGET, "{name} has {size} bytes");
    }
}

#[test]
fn each_deb_and_rpm_holds_its_architectures_programs_and_passes_lintian() {
    let folder = for_arm64("hooks/packages/build");
    for (architecture, cpu) in [("amd64", "x86_64"), ("arm64", "aarch64")] {
        let deb = format!("{folder}/nodehooks_{VERSION}_{architecture}.deb");
        let rpm = format!("{folder}/nodehooks-{VERSION}.{cpu}.rpm");
        let scratch = tempfile::tempdir().unwrap();
        let within = |script: &str| sh(&format!("cd {}; {script}", scratch.path().display()));

        assert_eq!(sh(&format!("dpkg-deb -f {deb} Architecture")), architecture);
        let query = format!("rpm --dbpath $PWD/database -qp --qf '%{{ARCH}}' {rpm}");
        assert_eq!(within(&query), cpu);
        within(&format!(
            "dpkg-deb -x {deb} deb
             mkdir rpm; rpm2archive - <{rpm} --nocompression | tar -x -C rpm"
        ));
        for format in ["deb", "rpm"] {
            let demo = within(&format!("qemu-{cpu} {format}/usr/bin/nodehooks demo"));
            assert!(demo.contains("1 file changed"), "{demo}");
            within(&format!(
                "cd {format}/usr
                 zgrep -q 'NODEHOOKS REPAIR' share/man/man1/nodehooks.1.gz
                 bash -c '. share/bash-completion/completions/nodehooks; complete -p nodehooks'
                 grep -qx '#compdef nodehooks' share/zsh/*/_nodehooks
                 grep -q 'complete -c nodehooks' share/fish/vendor_completions.d/nodehooks.fish
                 cmp share/nodehooks/prometheus/alerts.yml {REPO}/hooks/prometheus/alerts.yml"
            ));
        }
        sh(&format!("lintian --allow-root --fail-on error {deb}"));
    }
}
