//! What stands between a daemon and the text of its sources.

use std::path::Path;

use super::Daemon;
use crate::syntax::Place;
use crate::syntax::args::{Ambiguity, ArgsFile, DroppedLine, SyntaxFix};

pub struct SyntaxFaults {
    /// For the faults that have one reading, in the order in which they apply.
    pub fixes: Vec<SyntaxFix>,
    /// What is left after those.
    pub ambiguities: Vec<Ambiguity>,
    pub dropped_lines: Vec<DroppedLine>,
    /// The lines that are still not plain, where a tool needs them to be.
    pub not_plain: Vec<Place>,
}

impl Daemon {
    pub fn syntax_faults(&self) -> SyntaxFaults {
        let corrected = self.args.corrected();
        let files = corrected.args.files.iter();
        SyntaxFaults {
            not_plain: files
                .clone()
                .flat_map(ArgsFile::lines_that_are_not_plain)
                .collect(),
            dropped_lines: files.clone().flat_map(ArgsFile::dropped_lines).collect(),
            ambiguities: files.flat_map(ArgsFile::ambiguities).collect(),
            fixes: corrected.fixes,
        }
    }

    /// The daemon as it would be after every syntax fix.
    pub fn corrected(&self) -> Self {
        self.with_args(self.args.corrected().args.into_owned())
    }

    /// Whether the daemon could read this text, and would find something in it.
    pub fn could_use(&self, name: &Path, text: &[u8]) -> bool {
        let daemon = self.with_text(name, text);
        daemon.syntax_error().is_none() && !daemon.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use crate::node::tests::Machine;

    #[test]
    fn a_source_that_cannot_be_read_is_still_so_after_the_fixes() {
        const ARGS: &str = "/var/snap/k8s/common/args";
        let machine = Machine::snap("k8s", ARGS);
        machine.write(&format!("{ARGS}/kubelet"), &"#".repeat(2 << 20));
        let node = machine.node("k8s");
        let kubelet = node.daemons().next().unwrap();
        assert!(kubelet.corrected().read_failure().is_some());
    }
}
