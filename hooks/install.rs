//! The install hook.

fn main() -> std::process::ExitCode {
    nodehooks::install()
}
