//! The refresh hook.

fn main() -> std::process::ExitCode {
    nodehooks::refresh()
}
