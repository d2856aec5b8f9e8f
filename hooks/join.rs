//! The join hook.

fn main() -> std::process::ExitCode {
    nodehooks::join()
}
