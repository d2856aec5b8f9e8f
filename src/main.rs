//! The `hook` command.

fn main() -> std::process::ExitCode {
    nodehooks::hook()
}
