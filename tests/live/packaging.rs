use crate::lab::{REPO, SNAP, sh};

fn installs_four_working_binaries(source: &str, folder: &str) {
    // A debug build in the shared target folder keeps this short.
    let target = env!("CARGO_TARGET_TMPDIR");
    sh(&format!(
        "cd {folder}; cargo install --quiet --locked --debug --root . --target-dir {target}/install {source}"
    ));
    assert_eq!(
        sh(&format!("ls {folder}/bin")),
        "hook\nhook-install\nhook-join\nhook-refresh"
    );
    assert!(sh(&format!("cd {folder}; TMPDIR=$PWD bin/hook demo")).contains("1 file changed"));
    sh(&format!("rm -r {folder}/bin {folder}/.crates*"));
}

#[test]
fn cargo_installs_from_the_packaged_crate_and_from_git() {
    let scratch = tempfile::tempdir().unwrap();
    let (folder, version) = (scratch.path().to_str().unwrap(), env!("CARGO_PKG_VERSION"));
    sh(&format!(
        "cd {REPO}; cargo package --quiet --no-verify --allow-dirty --target-dir {folder}; tar -C {folder} -xf {folder}/package/*.crate"
    ));
    installs_four_working_binaries(&format!("--path nodehooks-{version}"), folder);
    installs_four_working_binaries(&format!("--git file://{REPO}"), folder);
}

#[test]
fn the_packed_snap_is_what_snapcraft_yaml_describes() {
    let scratch = tempfile::tempdir().unwrap();
    let tree = scratch.path().join("snap");
    sh(&format!(
        "unsquashfs -q -d {} {}",
        tree.display(),
        SNAP.display()
    ));
    let compare = format!(
        "import yaml; described = yaml.safe_load(open('{REPO}/snap/snapcraft.yaml')); packed = yaml.safe_load(open('meta/snap.yaml'))
assert [part['override-build'].split()[0] for part in described.pop('parts').values()] == ['snap/stage']
assert packed.pop('architectures') and packed == described and packed['version'] == '{}'
for app in packed['apps'].values(): [open(path) for path in app.values()]",
        env!("CARGO_PKG_VERSION")
    );
    duct::cmd!("/usr/bin/python3", "-c", compare)
        .dir(&tree)
        .run()
        .unwrap();
    sh(&format!(
        "cd {}; diff -r meta/hooks {REPO}/snap/hooks; grep -q 'HOOK REPAIR' share/man/man1/hook.1",
        tree.display()
    ));
    for name in ["hook", "hook-install", "hook-join", "hook-refresh"] {
        // With nothing else in the root, only a static binary runs.
        assert!(sh(&format!("chroot {} /bin/{name} --version", tree.display())).starts_with(name));
        assert!(
            name == "hook"
                || fs_err::metadata(tree.join("bin").join(name)).unwrap().len() <= 3_000_000
        );
    }
}
