//! What makes two edits the same edit. Holds and the history store this, so none of it may change.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Edit;
use crate::kube::Component;
use crate::syntax::args::Op;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct EditId {
    component: Option<Component>,
    /// A flag's name, a kind of syntax fault, or the path of a file that is edited whole.
    setting: String,
    operation: String,
    /// Of what the edit writes, or of the line that it corrects. Either may be a secret.
    digest: String,
}

impl EditId {
    fn new(
        component: Option<Component>,
        setting: &str,
        operation: &str,
        text: impl AsRef<[u8]>,
    ) -> Self {
        let digest = Sha256::digest(text);
        Self {
            component,
            setting: setting.into(),
            operation: operation.into(),
            digest: digest.iter().map(|byte| format!("{byte:02x}")).collect(),
        }
    }
}

impl Edit {
    pub fn id(&self) -> EditId {
        match self {
            Self::Args(component, op) => {
                let id = |setting, operation, text: &str| {
                    EditId::new(Some(*component), setting, operation, text)
                };
                match op {
                    Op::Set(name, value) => id(name, "set", value),
                    Op::Repeat(name, value) => id(name, "repeat", value),
                    Op::Remove(name) => id(name, "remove", ""),
                    Op::Rename(name, new) => id(name, "rename", new),
                    Op::SetItem(name, item) => id(name, "set-item", item),
                    Op::RemoveItem(name, key) => id(name, "remove-item", key),
                    Op::Substitute(name, old, _) => id(name, "substitute", old),
                    Op::FixSyntax(fix) => EditId::new(
                        Some(*component),
                        fix.fault.key(),
                        "fix-syntax",
                        fix.content(),
                    ),
                }
            }
            Self::File { path, what, .. } => {
                EditId::new(None, &path.to_string_lossy(), "write", what)
            }
            Self::Service(_) => EditId::new(None, "sessionAffinity", "set", "None"),
        }
    }

    /// The name under which release 0.1.0 stores a hold on this edit, and looks for one.
    pub fn format_1_name(&self) -> String {
        self.describe()
    }
}
