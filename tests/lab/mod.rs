//! A private network of containers and bare namespaces, with no route out. All of it ends with the
//! `Lab`.
#![allow(
    dead_code,
    reason = "the live tests and the benchmark each use their own part"
)]

pub mod cluster;
pub mod clusters;
pub mod kubeadm;
pub mod proxy;
pub mod standin;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use crate::support::{Ran, STATE, Tree};

pub const REPO: &str = env!("CARGO_MANIFEST_DIR");
pub const BINARIES: [&str; 4] = ["hook", "hook-install", "hook-join", "hook-refresh"];
/// The most that each static binary may weigh, in bytes.
pub const SIZE_BUDGET: u64 = 6_000_000;

/// The folder of the binaries under test: the static ones, unless `NODEHOOKS_BINARIES` names
/// others.
pub static BUILT: LazyLock<PathBuf> = LazyLock::new(|| last_line_of("snap/build"));
pub static SNAP: LazyLock<PathBuf> = LazyLock::new(|| last_line_of("snap/pack"));

fn last_line_of(script: &str) -> PathBuf {
    let output = duct::cmd!(Path::new(REPO).join(script)).read().unwrap();
    output.lines().last().unwrap().into()
}

fn cache() -> PathBuf {
    match std::env::var("NODEHOOKS_CACHE") {
        Ok(cache) => PathBuf::from(cache),
        Err(_) => Path::new(&std::env::var("HOME").unwrap()).join(".cache/nodehooks"),
    }
}

pub fn promtool() -> PathBuf {
    let program = cache().join("prometheus/usr/bin/promtool");
    assert!(
        program.exists(),
        "promtool is missing; run tests/live/setup"
    );
    program
}

/// The folder of that version's binaries.
pub fn kubernetes(version: &str) -> PathBuf {
    let bin = cache().join("kubernetes").join(version).join("bin");
    assert!(
        bin.join("kubelet").exists(),
        "{} is missing; run tests/live/setup",
        bin.display()
    );
    bin
}

pub fn sh(script: &str) -> String {
    Ran::of(&duct::cmd!("bash", "-ec", script).stdin_null()).output()
}

fn within(seconds: u64, pause: Duration, mut done: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    while !done() {
        if Instant::now() >= deadline {
            return false;
        }
        std::thread::sleep(pause);
    }
    true
}

#[track_caller]
pub fn until(what: &str, seconds: u64, done: impl FnMut() -> bool) {
    let pause = Duration::from_millis(100);
    assert!(within(seconds, pause, done), "timed out waiting for {what}");
}

#[track_caller]
pub fn await_record(node: &Machine, component: &str) {
    node.until(300, &format!("test -e {STATE}/last-good/{component}.json"));
}

/// Waits until the watch has given this reason for making no automatic restore.
#[track_caller]
pub fn await_refusal(node: &Machine, reason: &str) {
    node.until(
        120,
        &format!("grep 'is not restored: .*{reason}' {STATE}/log"),
    );
}

pub struct Lab {
    prefix: String,
    pub folder: tempfile::TempDir,
    namespaces: RefCell<Vec<String>>,
    processes: RefCell<Vec<duct::Handle>>,
}

/// A network namespace on the lab's switch.
#[derive(Clone)]
pub struct Net {
    pub name: String,
    pub address: String,
}

impl Lab {
    pub fn new() -> Self {
        static LABS: AtomicU32 = AtomicU32::new(0);
        let prefix = format!(
            "nh{}-{}",
            std::process::id(),
            LABS.fetch_add(1, Ordering::Relaxed)
        );
        let lab = Self {
            prefix,
            folder: tempfile::tempdir().unwrap(),
            namespaces: RefCell::default(),
            processes: RefCell::default(),
        };
        lab.namespace("switch", "")
            .ok("ip link add br0 up type bridge");
        lab
    }

    fn namespace(&self, name: &str, address: &str) -> Net {
        let net = Net {
            name: format!("{}-{name}", self.prefix),
            address: address.into(),
        };
        sh(&format!(
            "ip netns add {0}; ip -n {0} link set lo up",
            net.name
        ));
        self.namespaces.borrow_mut().push(net.name.clone());
        net
    }

    /// A host at 10.77.0.N and fd77::N.
    pub fn net(&self, name: &str, number: u8) -> Net {
        let net = self.namespace(name, &format!("10.77.0.{number}"));
        sh(&format!(
            "ip -n {}-switch link add {name} up master br0 type veth peer name eth0 netns {}",
            self.prefix, net.name
        ));
        net.ok(&format!(
            "ip address add 10.77.0.{number}/24 dev eth0
             ip address add fd77::{number}/64 dev eth0 nodad
             ip link set eth0 up"
        ));
        net
    }

    /// A pod at 10.88.0.2, routed through `node`.
    pub fn pod(&self, node: &Net) -> Net {
        let pod = self.namespace("pod", "10.88.0.2");
        node.ok(&format!(
            "ip link add pod up type veth peer name eth0 netns {}
             ip address add 10.88.0.1/24 dev pod
             echo 1 >/proc/sys/net/ipv4/ip_forward",
            pod.name
        ));
        pod.ok("ip address add 10.88.0.2/24 dev eth0
                ip link set eth0 up
                ip route add default via 10.88.0.1");
        pod
    }

    /// Runs a daemon until the lab ends.
    pub fn spawn(&self, net: &Net, script: &str) {
        let daemon = net
            .command(&format!("exec {script}"))
            .stdout_null()
            .stderr_null()
            .unchecked()
            .start()
            .unwrap();
        self.processes.borrow_mut().push(daemon);
    }

    /// A container with systemd, and with our binaries in /usr/local/bin.
    pub fn machine(&self, name: &str, number: u8, args: &str) -> Machine {
        let machine = Machine::boot(
            self.folder.path().join(name),
            self.net(name, number),
            name,
            args,
        );
        machine.install_binaries();

        machine
    }

    /// A container with systemd and a seeded snapd, and without our binaries.
    pub fn machine_with_snapd(&self, name: &str, number: u8, args: &str) -> Machine {
        let folder = self.folder.path().join(name);
        sandbox("add-snapd", &folder).run().unwrap();
        Machine::boot(folder, self.net(name, number), name, args)
    }
}

fn end(process: &duct::Handle) {
    if process.kill().is_ok() {
        let _ = process.wait();
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        for process in self.processes.borrow().iter() {
            end(process);
        }
        for name in self.namespaces.borrow().iter() {
            let _ = duct::cmd!("ip", "netns", "delete", name).run();
        }
    }
}

impl Net {
    pub fn command(&self, script: &str) -> duct::Expression {
        let path = format!("PATH={}", std::env::var("PATH").unwrap());
        duct::cmd!(
            "nsenter",
            format!("--net=/run/netns/{}", self.name),
            "env",
            "-i",
            path,
            "LANG=C.UTF-8",
            "bash",
            "-ec",
            script
        )
        .stdin_null()
    }

    pub fn sh(&self, script: &str) -> Ran {
        Ran::of(&self.command(script))
    }

    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        self.sh(script).output()
    }

    pub fn succeeds(&self, script: &str) -> bool {
        self.sh(script).code == 0
    }

    /// Filters incoming packets with one nftables rule, until `unblock`.
    pub fn block(&self, rule: &str) {
        self.ok(&format!(
            "nft add table inet blocked
             nft add chain inet blocked in '{{ type filter hook input priority 0; }}'
             nft add rule inet blocked in {rule}"
        ));
    }

    pub fn unblock(&self) {
        self.ok("nft delete table inet blocked");
    }
}

/// A running container. Its files are a `Tree`.
pub struct Machine {
    pub name: String,
    pub net: Net,
    folder: PathBuf,
    pid: String,
    tree: Tree,
    nspawn: duct::Handle,
}

fn sandbox(action: &str, folder: &Path) -> duct::Expression {
    duct::cmd!(Path::new(REPO).join("tests/live/sandbox"), action, folder)
}

impl Machine {
    fn boot(folder: PathBuf, net: Net, name: &str, args: &str) -> Self {
        let console = folder.with_extension("log");
        let nspawn = duct::cmd!(
            Path::new(REPO).join("tests/live/sandbox"),
            "boot",
            &folder,
            &net.name,
            name
        );
        let nspawn = nspawn
            .stdin_null()
            .stderr_to_stdout()
            .stdout_path(&console)
            .unchecked()
            .start()
            .unwrap();
        let mut machine = Self {
            name: name.into(),
            net,
            folder,
            pid: String::new(),
            tree: Tree::at("/nonexistent", args),
            nspawn,
        };
        until("the container's systemd", 120, || {
            assert!(
                machine.nspawn.try_wait().unwrap().is_none(),
                "{}",
                fs_err::read_to_string(&console).unwrap()
            );
            machine.pid = sandbox("pid", &machine.folder).unchecked().read().unwrap();
            !machine.pid.is_empty()
        });
        machine.until(120, "systemctl is-active multi-user.target");
        // A kubelet needs it, and a container has none.
        machine.ok("echo 'L+ /dev/kmsg - - - - /dev/null' >/etc/tmpfiles.d/kmsg.conf; ln -sf /dev/null /dev/kmsg");
        machine.tree = Tree::at(format!("/proc/{}/root", machine.pid), args);
        machine
    }

    fn install_binaries(&self) {
        sh(&format!(
            "cp {}/hook{{,-install,-join,-refresh}} {}",
            BUILT.display(),
            self.path("/usr/local/bin").display()
        ));
    }

    /// A clean shutdown. Only `reboot` is of use afterwards.
    pub fn power_off(&self) {
        // The shutdown may end this very command.
        self.sh("systemctl poweroff");
        until("the power-off", 200, || {
            self.nspawn.try_wait().unwrap().is_some()
        });
    }

    /// A power cut, and a new boot with the same disk.
    pub fn reboot(self) -> Self {
        let folder = self.folder.clone();
        let net = self.net.clone();
        let name = self.name.clone();
        let args = self.tree.args.clone();
        drop(self);
        // The namespace outlives the container, unlike a machine's network stack.
        net.ok("ip address flush dev lo
                ip link set lo down
                ip link set lo up");
        Self::boot(folder, net, &name, &args)
    }

    pub fn command(&self, script: &str) -> duct::Expression {
        let path = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/snap/bin";
        let environment = [
            "env",
            "-i",
            "HOME=/root",
            "LANG=C.UTF-8",
            path,
            "bash",
            "-ec",
            script,
        ];
        duct::cmd(
            "nsenter",
            ["--target", &self.pid, "--all", "--root", "--wd"]
                .into_iter()
                .chain(environment),
        )
        .stdin_null()
    }

    pub fn sh(&self, script: &str) -> Ran {
        Ran::of(&self.command(script))
    }

    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        self.sh(script).output()
    }

    #[track_caller]
    pub fn until(&self, seconds: u64, script: &str) {
        // Each try starts several processes, which take the cores from the daemons.
        let pause = Duration::from_millis(500);
        let traced = || self.sh(&format!("set -x; {script}"));
        assert!(
            within(seconds, pause, || self.sh(script).code == 0),
            "timed out waiting for {script}{}",
            traced()
        );
    }

    pub fn unit(&self, name: &str, service: &str) {
        self.write(
            &format!("/etc/systemd/system/{name}.service"),
            format!("[Service]\n{service}\n[Install]\nWantedBy=multi-user.target\n"),
        );
        self.ok("systemctl daemon-reload");
    }

    pub fn pid_of(&self, unit: &str) -> String {
        let pid = self.ok(&format!("systemctl show --value -p MainPID {unit}"));
        assert_ne!(pid, "0", "{unit} is not running");
        pid
    }
}

impl std::ops::Deref for Machine {
    type Target = Tree;

    fn deref(&self) -> &Tree {
        &self.tree
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        let is_running = !self.pid.is_empty() && matches!(self.nspawn.try_wait(), Ok(None));
        if std::thread::panicking() && is_running {
            let logs = self.command(
                "journalctl --no-pager | grep -v 'Too large resource' | tail -n 25 | cut -c1-250
                 tail -n 25 /var/lib/nodehooks/log",
            );
            let logs = logs.stderr_to_stdout().unchecked().read();
            eprintln!("---- {}\n{}", self.name, logs.unwrap_or_default());
        }
        let _ = sandbox("halt", &self.folder).run();
        end(&self.nspawn);
    }
}
