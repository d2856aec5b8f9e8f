//! Picks a daemon's own last words out of its output.

use crate::secrets;

const MOST_LINES: usize = 15;
const LONGEST_LINE: usize = 400;

/// The end of `own_lines`, short enough to show.
pub fn last_words(output: &str) -> Vec<String> {
    let lines = own_lines(output);
    let last = &lines[lines.len().saturating_sub(MOST_LINES)..];
    let shortened = |line: &String| line.chars().take(LONGEST_LINE).collect();
    last.iter().map(shortened).collect()
}

/// The lines without a wrapper's trace, usage text or a stack trace, and with secrets hidden.
pub fn own_lines(output: &str) -> Vec<String> {
    let mut words = String::new();
    let mut in_usage = false;
    let mut in_stack_trace = false;
    for line in output.lines() {
        if is_log_line(line) {
            in_usage = false;
            in_stack_trace = false;
        } else if line.starts_with("Usage:") {
            in_usage = true;
        } else if begins_a_stack(line) {
            in_stack_trace = true;
        }
        let is_noise =
            in_stack_trace || is_shell_trace(line) || (in_usage && looks_like_usage(line));
        if !is_noise && !line.trim().is_empty() {
            words += line;
            words.push('\n');
        }
    }
    secrets::text(&words).lines().map(String::from).collect()
}

fn begins_a_stack(line: &str) -> bool {
    line.starts_with("goroutine ") || line.starts_with("SIGABRT: ")
}

/// Whether this end of an output may have begun in the middle of Go's stacks, after the line that matters.
pub fn ends_in_a_dump(output: &str) -> bool {
    let first = output
        .lines()
        .find(|line| is_log_line(line) || begins_a_stack(line));
    first.is_some_and(begins_a_stack)
}

/// Kubernetes' own format, such as `E0102 15:04:05.000000`.
fn is_log_line(line: &str) -> bool {
    match line.as_bytes() {
        [b'I' | b'W' | b'E' | b'F', rest @ ..] => {
            rest.len() > 4 && rest[..4].iter().all(u8::is_ascii_digit)
        }
        _ => false,
    }
}

/// What `set -x` prints.
fn is_shell_trace(line: &str) -> bool {
    line.starts_with('+') && line.trim_start_matches('+').starts_with(' ')
}

/// A heading, or the indented text under one.
fn looks_like_usage(line: &str) -> bool {
    line.starts_with(char::is_whitespace) || line.ends_with(':') || line.starts_with("Use \"")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_outlasts_traces_and_usage_text() {
        let trace = "+ source utils.sh\n++ cat args/kubelite\n".repeat(20);
        let usage = format!(
            "Usage:\n  kubelet [flags]\n\nFlags:\n{}",
            "      --a string   Help\n".repeat(300)
        );
        let stack = "goroutine 1 [running]:\nmain.main()\n\t/src/main.go:1 +0x1\n";
        let output = format!(
            "{trace}Error: unknown flag: --b\n{usage}F0102 15:04:05 failed, token=hunter2\n{stack}{trace}"
        );
        assert_eq!(
            last_words(&output),
            [
                "Error: unknown flag: --b",
                "F0102 15:04:05 failed, token=<hidden>"
            ]
        );
    }

    #[test]
    fn an_output_that_is_all_stacks_has_lost_its_beginning() {
        let stacks = "	/src/main.go:1 +0x1

goroutine 7 [select]:
main.main()
";
        assert!(ends_in_a_dump(stacks));
        assert!(!ends_in_a_dump(&format!(
            "F0102 15:04:05 failed
{stacks}"
        )));
        assert!(!ends_in_a_dump(
            "Error: unknown flag
"
        ));
    }
}
