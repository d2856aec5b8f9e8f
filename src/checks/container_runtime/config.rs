//! What one release of containerd refuses in its config, or cannot serve the kubelet with.

use crate::checks::nearest::nearest;
use crate::finding::{Fault, Finding};
use crate::kube::Component::Containerd;
use crate::kube::Release;
use crate::node::Node;
use crate::node::containerd::{
    self, CRI, CRI_IMAGES, CRI_RUNTIME, ContainerdConfig, CriSetting, FIRST_TO_MIGRATE_EACH_FILE,
    Given, top_level,
};
use crate::syntax::yaml::Yaml;

pub const EXITS: &str = "so containerd does not start";
pub const NO_CRI: &str = "so containerd does not serve the kubelet, which exits";

const DEVMAPPER: &str = "io.containerd.snapshotter.v1.devmapper";
const SNAPSHOTTERS: [&str; 8] = [
    "overlayfs",
    "native",
    "btrfs",
    "devmapper",
    "zfs",
    "aufs",
    "blockfile",
    "erofs",
];

pub(super) struct ConfigRules<'a> {
    pub node: &'a Node,
    pub config: ContainerdConfig<'a>,
    pub found: Vec<Finding>,
}

pub fn faults(node: &Node, config: ContainerdConfig) -> Vec<Finding> {
    let mut rules = ConfigRules {
        node,
        config,
        found: Vec::new(),
    };
    rules.versions();
    // With a version that it does not read, nothing else counts.
    if rules.found.is_empty() {
        rules.plugin_names();
        rules.types();
        rules.values();
        rules.default_runtime();
        rules.snapshotter();
        rules.registry();
        rules.cgroup_driver();
    }
    rules.found
}

impl ConfigRules<'_> {
    fn finding(given: Given, rule: &'static str, problem: &str, remedy: &str) -> Finding {
        let finding = Finding::manual(problem, format!("{remedy}, and restart containerd"));
        finding
            .about(Fault::of_setting(Containerd, &given.entry.key, rule))
            .at(given.place())
    }

    pub fn fatal(&mut self, given: Given, rule: &'static str, problem: &str, remedy: &str) {
        self.found
            .push(Self::finding(given, rule, problem, remedy).fatal(self.node, Containerd));
    }

    fn versions(&mut self) {
        let release = self.config.release;
        let minds_it = release >= Release(1, 7, 17)
            || (Release(1, 6, 32)..Release(1, 7, 0)).contains(&release);
        let newest = containerd::newest_version(release);
        let of_main = self
            .config
            .documents
            .first()
            .and_then(containerd::version_in);
        for given in top_level(self.config.documents, "version") {
            let Some(version) = containerd::version_in(given.document) else {
                continue;
            };
            if version > newest && minds_it {
                let problem = format!(
                    "version {version} is above the {newest} that this containerd reads, {EXITS}"
                );
                self.fatal(
                    given,
                    "version",
                    &problem,
                    &format!("write the file for version {newest}"),
                );
            } else if let Some(of_main) =
                of_main.filter(|it| version > *it && version > 2 && minds_it)
            {
                let problem = format!("version {version} is above the main file's {of_main}");
                let remedy = "give both files the same version";
                if release >= FIRST_TO_MIGRATE_EACH_FILE {
                    self.fatal(given, "version", &format!("{problem}, {EXITS}"), remedy);
                } else {
                    let problem =
                        format!("{problem}, so containerd ignores that file's CRI settings");
                    self.found.push(
                        Self::finding(given, "version", &problem, remedy)
                            .if_read(self.node, Containerd),
                    );
                }
            }
        }
    }

    fn plugin_names(&mut self) {
        let config = self.config;
        for given in top_level(config.documents, "disabled_plugins") {
            let is_first_version = config.version_of(given.document) == 1;
            for name in given.value().items().iter().filter_map(Yaml::string) {
                let is_off = match name {
                    "cri" => true,
                    CRI => !is_first_version || config.merges(),
                    CRI_IMAGES | CRI_RUNTIME => config.merges(),
                    _ => false,
                };
                let remedy = format!("take \"{name}\" out of the list");
                if is_off {
                    self.fatal(
                        given,
                        "cri",
                        &format!("disabled_plugins has \"{name}\", {NO_CRI}"),
                        &remedy,
                    );
                } else if !is_first_version && !name.starts_with("io.containerd.") {
                    self.fatal(
                        given,
                        "short name",
                        &format!("\"{name}\" is no plugin's full name, {EXITS}"),
                        &remedy,
                    );
                }
            }
        }
        for given in top_level(config.documents, "required_plugins") {
            let mut names = given.value().items().iter().filter_map(Yaml::string);
            if config.version_of(given.document) > 1
                && let Some(name) = names.find(|it| !it.starts_with("io.containerd."))
            {
                self.fatal(
                    given,
                    "short name",
                    &format!("\"{name}\" is no plugin's full name, {EXITS}"),
                    &format!("write it in full, like \"{CRI}\""),
                );
            }
        }
        for plugin in top_level(config.documents, "plugins")
            .into_iter()
            .flat_map(Given::children)
        {
            let name = &plugin.entry.key;
            if !config.merges()
                && config.version_of(plugin.document) > 1
                && name.split('.').count() < 4
            {
                let remedy = format!("write it in full and in quotes, like [plugins.\"{CRI}\"]");
                self.fatal(
                    plugin,
                    "short name",
                    &format!("\"{name}\" is no plugin's full name, {EXITS}"),
                    &remedy,
                );
            }
        }
    }

    fn default_runtime(&mut self) {
        let config = self.config;
        let name = config.default_runtime();
        let tables = config.all(CriSetting::RUNTIMES, &[]);
        let has_runc_anyway = config.merges() || tables.is_empty();
        let mut runtimes = tables.iter().flat_map(|it| it.children());
        let exists = runtimes.any(|it| it.entry.key == name) || (name == "runc" && has_runc_anyway);
        if !exists
            && let Some(given) = config
                .get(CriSetting::DEFAULT_RUNTIME, &[])
                .or(tables.last().copied())
        {
            let problem =
                format!("the default_runtime_name \"{name}\" is not among the runtimes, {NO_CRI}");
            self.fatal(
                given,
                "no such runtime",
                &problem,
                "name one that is there, or add its table",
            );
        }
        let is_legacy = config
            .get(CriSetting::RUNTIMES, &[name, "runtime_type"])
            .and_then(Given::text)
            == Some("io.containerd.runtime.v1.linux");
        if let Some(given) = config.get(CriSetting::LEGACY_SYSTEMD_CGROUP, &[])
            && given.value().to_json() == true
            && !config.merges()
            && !is_legacy
        {
            let problem = format!("systemd_cgroup is only for a runtime that is gone, {NO_CRI}");
            self.fatal(
                given,
                "legacy",
                &problem,
                "take it out, write SystemdCgroup = true in runc's options",
            );
        }
        if let (Some(given), Some(_)) = (
            config.get(CriSetting::CNI, &["bin_dir"]),
            config
                .get(CriSetting::CNI, &["bin_dirs"])
                .filter(|it| !it.value().items().is_empty()),
        ) && given.value().text().is_some()
            && config.release >= Release(2, 1, 0)
        {
            self.fatal(
                given,
                "bin_dirs",
                &format!("bin_dir stands beside bin_dirs, {NO_CRI}"),
                "keep one",
            );
        }
    }

    fn snapshotter(&mut self) {
        let config = self.config;
        let Some((given, name)) = config
            .get(CriSetting::SNAPSHOTTER, &[])
            .and_then(|it| Some((it, it.value().text()?)))
        else {
            return;
        };
        // containerd 2 carries the older name over only together with a table of runtimes.
        let is_dropped = config.merges()
            && config.version_of(given.document) < 3
            && !config
                .all(CriSetting::RUNTIMES, &[])
                .iter()
                .any(|it| it.document.path == given.document.path);
        let is_a_proxy = top_level(config.documents, "proxy_plugins")
            .iter()
            .any(|it| it.below([name]).is_some());
        let pools = top_level(config.documents, "plugins");
        let pool = |plugins: &Given| {
            plugins
                .below([DEVMAPPER, "pool_name"])
                .or(plugins.below(["devmapper", "pool_name"]))?
                .value()
                .text()
                .map(drop)
        };
        if name == "devmapper" && !is_dropped && !pools.iter().any(|it| pool(it).is_some()) {
            let problem = format!("the snapshotter devmapper has no pool_name, {NO_CRI}");
            self.fatal(
                given,
                "no pool",
                &problem,
                "give it a pool, or write \"overlayfs\"",
            );
        }
        if SNAPSHOTTERS.contains(&name) || is_a_proxy || is_dropped {
            return;
        }
        let meant = nearest(name, SNAPSHOTTERS.into_iter()).unwrap_or(SNAPSHOTTERS[0]);
        let problem = format!(
            "containerd has no snapshotter \"{name}\", so it does not serve the kubelet, which exits"
        );
        self.fatal(
            given,
            "no such snapshotter",
            &problem,
            &format!("write \"{meant}\" or add it under proxy_plugins"),
        );
    }

    fn registry(&mut self) {
        let config = self.config;
        let Some(path) = config
            .get(CriSetting::REGISTRY, &["config_path"])
            .filter(|it| it.value().text().is_some())
        else {
            return;
        };
        let hosts = |key| {
            config
                .all(CriSetting::REGISTRY, &[key])
                .into_iter()
                .flat_map(Given::children)
        };
        let tls = hosts("configs")
            .find_map(|host| host.below(["tls"]))
            .filter(|_| !config.merges());
        for (given, what) in [
            (hosts("mirrors").next(), "registry.mirrors"),
            (tls, "the tls settings of registry.configs"),
        ] {
            if let Some(given) = given {
                let problem = format!(
                    "containerd refuses {what} beside config_path ({}), so it does not serve the kubelet, which exits",
                    path.place()
                );
                let mut finding = Self::finding(
                    given,
                    "",
                    &problem,
                    "move them to hosts.toml files under config_path",
                );
                finding.fault = Fault::of_setting(Containerd, what, "config_path");
                self.found.push(finding.fatal(self.node, Containerd));
            }
        }
    }
}
