//! The name that a person types to run `hook`. Messages are written with `hook`, and quote this one.

use std::path::Path;
use std::sync::LazyLock;

use super::{OWN_SNAP, Snap};

static NAME: LazyLock<&str> = LazyLock::new(|| {
    let program = std::env::args_os().next().unwrap_or_default();
    let is_in_own_snap = Snap::from_environment().is_some_and(|snap| snap.name == OWN_SNAP);
    match Path::new(&program)
        .file_name()
        .and_then(|name| name.to_str())
    {
        Some("nodehooks") => "nodehooks",
        Some("hook") if is_in_own_snap => "nodehooks.hook",
        _ if is_in_own_snap => "nodehooks",
        _ => "hook",
    }
});

pub fn own_name() -> &'static str {
    &NAME
}

/// The message, with our name in each command that it advises.
pub fn with_own_name(message: &str) -> String {
    renamed(message, own_name())
}

fn renamed(message: &str, name: &str) -> String {
    let mut message = message.to_owned();
    // In backticks, as the next step, and in the examples of the help.
    for lead in ["`", "next: ", "sudo ", "\n  "] {
        message = message.replace(&format!("{lead}hook "), &format!("{lead}{name} "));
    }
    message
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_command_is_renamed() {
        assert_eq!(
            renamed("the hook failed; run `hook undo` or `hook-install`", "n"),
            "the hook failed; run `n undo` or `hook-install`"
        );
    }
}
