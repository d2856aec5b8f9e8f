//! The secrets in the daemons' settings, which a daemon's own log may repeat without their names.

use super::{Daemon, Node};
use crate::secrets::{self, HIDDEN};
use crate::syntax::hidden;

/// A shorter one would be found inside ordinary words.
const SHORTEST: usize = 4;

impl Node {
    /// A line of a daemon's log, fit to show.
    pub fn without_secrets(&self, line: &str) -> String {
        let mut all: Vec<&str> = self.daemons().flat_map(secret_values).collect();
        all.retain(|secret| secret.len() >= SHORTEST);
        all.sort_by_cached_key(|secret| std::cmp::Reverse(secret.len()));
        all.iter()
            .fold(line.to_owned(), |line, secret| line.replace(secret, HIDDEN))
    }
}

fn secret_values(daemon: &Daemon) -> Vec<&str> {
    let mut found = Vec::new();
    for flag in daemon.flags() {
        let shown = secrets::value(flag.name, flag.value);
        // A daemon may quote any part of a value.
        let parts = flag.value.split([',', ':', '=', '@', '/', ' ', '?', '&']);
        found.extend(parts.filter(|part| !shown.contains(part)));
    }
    let configs = daemon.config().documents.iter().map(|it| &*it.root);
    for tree in configs.chain(daemon.manifest().map(|it| &it.document)) {
        found.extend(
            hidden::scalars_of(tree)
                .into_iter()
                .map(|it| it.text.as_str()),
        );
    }
    found
}

#[cfg(test)]
mod tests {
    use crate::node::tests::Machine;

    #[test]
    fn a_secret_is_hidden_where_a_daemon_repeats_it() {
        let args = "/var/snap/k8s/common/args";
        let machine = Machine::snap("k8s", args);
        let flags =
            "--manifest-url-header=hunter2\n--manifest-url=https://me:letmein@a.test/pods\n";
        machine.write(&format!("{args}/kubelet"), flags);
        let shown = machine
            .node("k8s")
            .without_secrets("bad \"hunter2\" and letmein at a.test");
        assert_eq!(shown, "bad \"<hidden>\" and <hidden> at a.test");
    }
}
