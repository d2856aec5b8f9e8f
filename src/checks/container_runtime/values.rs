//! The types and the values that containerd refuses in its config.

use super::config::{ConfigRules, EXITS, NO_CRI};
use crate::checks::config_files::types::misfit;
use crate::kube::{Release, go, table};
use crate::node::containerd::{CriSetting, Given, top_level};

const FIELDS: &str = include_str!("fields.tsv");
const LOG_LEVELS: [&str; 9] = [
    "", "trace", "debug", "info", "warn", "warning", "error", "fatal", "panic",
];

/// With those in its tables at any depth. A runtime reads its own options, and only when it starts a container.
fn all_below(given: Given) -> Vec<Given> {
    let children = given.children().filter(|it| it.entry.key != "options");
    children
        .flat_map(|it| [vec![it], all_below(it)].concat())
        .collect()
}

impl<'a> ConfigRules<'a> {
    /// Each place that gives one of these keys of a table in fields.tsv.
    fn in_table(&self, name: &str, keys: &str) -> Vec<Given<'a>> {
        let documents = self.config.documents;
        let tables = match name {
            "-" => {
                return keys
                    .split(' ')
                    .flat_map(|key| top_level(documents, key))
                    .collect();
            }
            "cri" => self.config.cri_tables(),
            _ if name.contains('.') => top_level(documents, "plugins")
                .iter()
                .filter_map(|it| it.below([name]))
                .collect(),
            _ => top_level(documents, name),
        };
        let all = tables.into_iter().flat_map(all_below);
        all.filter(|it| keys.split(' ').any(|key| key == it.entry.key))
            .collect()
    }

    pub(super) fn types(&mut self) {
        for [name, holds, keys] in table(FIELDS) {
            for given in self.in_table(name, keys) {
                // In the CRI plugin's tables, a runtime or a registry may have any name.
                if name == "cri" && given.value().is_map() {
                    continue;
                }
                let is_fraction = holds == "int64" && given.value().to_json().is_f64();
                if let Some(wanted) =
                    misfit(holds, given.value()).or(is_fraction.then_some("a whole number"))
                {
                    let problem = format!("{} has the wrong type, {EXITS}", given.entry.key);
                    self.fatal(given, "type", &problem, &format!("write {wanted}"));
                }
            }
        }
    }

    pub(super) fn values(&mut self) {
        let is_duration = |text: &str| go::duration(text).is_some();
        let of_cri = "stream_idle_timeout image_pull_progress_timeout drain_exec_sync_io_timeout";
        self.refuse_unless(
            self.in_table("cri", of_cri),
            |it| it.is_empty() || is_duration(it),
            "no duration",
            NO_CRI,
            "one like 5m0s",
        );
        let timeouts = top_level(self.config.documents, "timeouts")
            .into_iter()
            .flat_map(Given::children);
        self.refuse_unless(
            timeouts.collect(),
            is_duration,
            "no duration",
            EXITS,
            "one like 5s",
        );
        let is_level = |text: &str| LOG_LEVELS.contains(&text.to_lowercase().as_str());
        self.refuse_unless(
            self.in_table("debug", "level"),
            is_level,
            "no level",
            EXITS,
            "debug, info, warn or error",
        );
        let has_port = |text: &str| text.is_empty() || text.contains(':');
        self.refuse_unless(
            self.in_table("metrics", "address"),
            has_port,
            "an address without a port",
            EXITS,
            "one like 127.0.0.1:1338",
        );
        let is_io_type = |text: &str| ["", "fifo", "streaming"].contains(&text);
        if self.config.merges() {
            self.refuse_unless(
                self.in_table("cri", "io_type"),
                is_io_type,
                "unknown",
                NO_CRI,
                "fifo or streaming",
            );
        }
        self.same_folders();
        self.lone_settings();
    }

    /// Only the last of each key is in force.
    fn refuse_unless(
        &mut self,
        all: Vec<Given>,
        is_good: impl Fn(&str) -> bool,
        what: &str,
        effect: &str,
        wanted: &str,
    ) {
        for (index, given) in all.iter().enumerate() {
            let key = &given.entry.key;
            let is_last = all[index + 1..].iter().all(|later| later.entry.key != *key);
            if is_last && given.text().is_some_and(|text| !is_good(text)) {
                self.fatal(
                    *given,
                    "value",
                    &format!("{key} is {what}, {effect}"),
                    &format!("write {wanted}"),
                );
            }
        }
    }

    fn same_folders(&mut self) {
        let Ok(daemon) = self.node.daemon(crate::kube::Component::Containerd) else {
            return;
        };
        let paths = crate::node::containerd::paths(daemon);
        if paths.root == paths.state
            && let Some(given) = self.in_table("-", "state root").pop()
        {
            let problem = format!("root and state are the same folder, {EXITS}");
            self.fatal(given, "same folder", &problem, "give each its own");
        }
    }

    /// Those that the CRI plugin refuses without another.
    fn lone_settings(&mut self) {
        const ALL_DEVICES: &str = "privileged_without_host_devices_all_devices_allowed";
        const NO_DEVICES: &str = "privileged_without_host_devices";
        let is_on = |given: &Given| given.value().to_json() == true;
        let mut lone = Vec::new();
        if !self.config.merges()
            && !self
                .in_table("cri", "enable_tls_streaming")
                .iter()
                .any(is_on)
        {
            let files = self
                .in_table("cri", "tls_cert_file tls_key_file")
                .into_iter();
            lone.extend(
                files
                    .filter(|it| it.value().text().is_some())
                    .map(|it| (it, "enable_tls_streaming = true")),
            );
        }
        for runtime in self
            .config
            .all(CriSetting::RUNTIMES, &[])
            .into_iter()
            .flat_map(Given::children)
        {
            let in_force = |key| {
                self.config
                    .get(CriSetting::RUNTIMES, &[&runtime.entry.key, key])
            };
            if self.config.release >= Release(1, 7, 0)
                && !in_force(NO_DEVICES).as_ref().is_some_and(is_on)
            {
                lone.extend(
                    in_force(ALL_DEVICES)
                        .filter(is_on)
                        .map(|it| (it, "privileged_without_host_devices = true")),
                );
            }
            if !self.config.merges()
                && in_force("runtime_type").and_then(Given::text)
                    != Some("io.containerd.runtime.v1.linux")
            {
                let legacy = ["runtime_root", "runtime_engine"]
                    .into_iter()
                    .filter_map(in_force);
                lone.extend(
                    legacy
                        .filter(|it| it.value().text().is_some())
                        .map(|it| (it, "the runtime_type io.containerd.runtime.v1.linux")),
                );
            }
        }
        for (given, needed) in lone {
            let problem = format!("{} needs {needed}, {NO_CRI}", given.entry.key);
            self.fatal(given, "lone", &problem, "take it out");
        }
    }
}
