//! What systemd's journal holds about a service: its starts and ends, and its output.

use serde_json::Value;

use super::last_words::ends_in_a_dump;
use super::systemd::QUERY_SECONDS;
use super::{EndedProcess, Exit, ProcessRecord};
use crate::host::clock::Uptime;
use crate::host::services::Service;
use crate::host::{command, processes};

/// systemd's ids for its own messages, which are the same in every language and version.
const STARTING: &str = "7d4958e842da4a758f6c1cdc7b36dcc5";
const STARTED: &str = "39f53479d3a045ac8e11786248231fbf";
const STOPPING: &str = "de5b426a63be47a7b6ac3eaac82e2f6f";
const ENDED_CLEANLY: &str = "7ad2d189f7e94e70a38c781354912448";
const PROCESS_EXITED: &str = "98e322203f7a4ed290d09fe03c09fe15";
const OUT_OF_MEMORY: &str = "fe6faa94e7774663a0da52717891d8ef";
const FAILED: &str = "d9b373ed55a64feb8242e02dbe79a49c";

/// About a day of a crash loop. More would take too long to read.
const MOST_RECORDS: usize = 25_000;

/// Usage text alone can be some hundreds of lines.
const MOST_LINES: usize = 2000;
/// Up to 1.24 a fatal line is followed by the stack of every goroutine.
const MOST_LINES_WITH_A_DUMP: usize = 200_000;

fn journalctl(arguments: &[&str]) -> String {
    let arguments = [&["--boot", "--quiet", "--no-pager"], arguments].concat();
    command::read("journalctl", &arguments, QUERY_SECONDS).unwrap_or_default()
}

/// The newest entries, oldest first. Without `--reverse`, a journalctl from before 2023 gives the oldest ones after
/// `--since`, and none before `--until`.
fn last_entries(most: usize, arguments: &[&str]) -> String {
    let limit = format!("--lines={most}");
    let newest_first = journalctl(&[&["--reverse", &limit], arguments].concat());
    newest_first
        .lines()
        .rev()
        .flat_map(|line| [line, "\n"])
        .collect()
}

/// Nothing, if the journal has no word of the service in that time.
pub fn record(service: &Service, since: Uptime, has_memory_limit: bool) -> Option<ProcessRecord> {
    let first_second = since.unix_seconds().saturating_sub(1);
    let mut arguments = vec![
        "--output=json".to_owned(),
        format!("--since=@{first_second}"),
        "_PID=1".to_owned(),
        format!("UNIT={}", service.unit),
    ];
    let ids = [
        STARTING,
        STARTED,
        STOPPING,
        ENDED_CLEANLY,
        PROCESS_EXITED,
        OUT_OF_MEMORY,
        FAILED,
    ];
    arguments.extend(ids.map(|id| format!("MESSAGE_ID={id}")));
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let records = last_entries(MOST_RECORDS, &arguments);
    if records.is_empty() {
        return None;
    }
    // A full journal drops its oldest records first.
    let until = format!("--until=@{}", first_second + 1);
    let reaches_back = since <= processes::boot() || !last_entries(1, &[&until]).is_empty();
    Some(ProcessRecord {
        ended: processes_in(&records, has_memory_limit),
        is_complete: reaches_back && records.lines().count() < MOST_RECORDS,
    })
}

pub fn was_told_to_stop(start_id: &str) -> bool {
    !journalctl(&[
        "_PID=1",
        &format!("INVOCATION_ID={start_id}"),
        &format!("MESSAGE_ID={STOPPING}"),
    ])
    .is_empty()
}

fn processes_in(records: &str, has_memory_limit: bool) -> Vec<EndedProcess> {
    let mut signal = None;
    let mut result = None;
    let mut ended = Vec::new();
    let mut running: Option<(Uptime, Value)> = None;
    for record in records
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
    {
        let Some(time) = time_of(&record) else {
            continue;
        };
        let field = |name: &str| record[name].as_str();
        let exit = match field("MESSAGE_ID") {
            Some(PROCESS_EXITED) => {
                if field("COMMAND") == Some("ExecStart") && field("EXIT_CODE") == Some("killed") {
                    signal = field("EXIT_STATUS").and_then(|number| number.parse().ok());
                    result = result.or(Some("signal"));
                }
                continue;
            }
            Some(OUT_OF_MEMORY) => {
                result = Some("oom-kill");
                continue;
            }
            Some(STOPPING) => Exit::Stopped,
            Some(ENDED_CLEANLY) => Exit::Clean,
            // Before systemd 240, the only sign of a failure is a start that follows no stop.
            _ => {
                let result = field("UNIT_RESULT").or(result).unwrap_or_default();
                Exit::of_failure(result, signal, has_memory_limit)
            }
        };
        (signal, result) = (None, None);
        // Only the first end counts: a process that is killed for being slow to stop has not failed.
        if let Some((started, start)) = running.take() {
            let is_same_start = start["MESSAGE_ID"] == STARTING && record["MESSAGE_ID"] == STARTED;
            if !is_same_start {
                let start_id = start["INVOCATION_ID"].as_str().map(str::to_owned);
                ended.push(EndedProcess {
                    started,
                    ended: time,
                    exit,
                    start_id,
                });
            }
        }
        if matches!(record["MESSAGE_ID"].as_str(), Some(STARTING | STARTED)) {
            running = Some((time, record));
        }
    }
    ended
}

/// When systemd sent the record. On a busy machine the journal receives it a good deal later.
fn time_of(record: &Value) -> Option<Uptime> {
    let number = |field: &str| record[field].as_str()?.parse::<u64>().ok();
    let received = number("__MONOTONIC_TIMESTAMP")?;
    let delay = match (
        number("__REALTIME_TIMESTAMP"),
        number("_SOURCE_REALTIME_TIMESTAMP"),
    ) {
        (Some(received), Some(sent)) => received.saturating_sub(sent),
        _ => 0,
    };
    Some(Uptime(received.saturating_sub(delay)))
}

/// What one start of a service printed. If it printed nothing, what systemd said about that start.
pub fn output(service: &Service, start_id: Option<&str>) -> String {
    let Some(start_id) = start_id else {
        return last_output(&[&format!("--unit={}", service.unit)]);
    };
    let own = last_output(&[&format!("_SYSTEMD_INVOCATION_ID={start_id}")]);
    if own.trim().is_empty() {
        return last_output(&[&format!("INVOCATION_ID={start_id}")]);
    }
    own
}

/// The end of what a service has printed since then.
pub fn output_since(service: &Service, since: Uptime) -> String {
    last_output(&[
        &format!("--since=@{}", since.unix_seconds()),
        &format!("_SYSTEMD_UNIT={}", service.unit),
    ])
}

/// As `output_since`, with each line's time in seconds since 1970. It fails where the journal cannot be read.
pub fn timed_output_since(unit: &str, since: Uptime) -> anyhow::Result<Vec<(f64, String)>> {
    let (limit, since, unit) = (
        format!("--lines={MOST_LINES}"),
        format!("--since=@{}", since.unix_seconds()),
        format!("_SYSTEMD_UNIT={unit}"),
    );
    let arguments = [
        "--boot",
        "--quiet",
        "--no-pager",
        "--reverse",
        "--output=short-unix",
        &limit,
        &since,
        &unit,
    ];
    let newest_first = command::read("journalctl", &arguments, QUERY_SECONDS)?;
    let timed = |line: &str| {
        Some((
            line.split(' ').next()?.parse().ok()?,
            line.split_once(": ")?.1.to_owned(),
        ))
    };
    Ok(newest_first.lines().rev().filter_map(timed).collect())
}

fn last_output(selectors: &[&str]) -> String {
    let arguments = [&["--output=cat"], selectors].concat();
    let output = last_entries(MOST_LINES, &arguments);
    if ends_in_a_dump(&output) {
        return last_entries(MOST_LINES_WITH_A_DUMP, &arguments);
    }
    output
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_process_ends_once() {
        let events = [
            FAILED,
            STARTED,
            STOPPING,
            FAILED,
            STARTING,
            STARTED,
            FAILED,
            FAILED,
            STARTED,
            ENDED_CLEANLY,
            STARTED,
            STARTING,
        ];
        let mut records = String::new();
        for (time, id) in events.into_iter().enumerate() {
            let record = json!({
                "MESSAGE_ID": id,
                "__MONOTONIC_TIMESTAMP": (time + 100).to_string(),
                "__REALTIME_TIMESTAMP": "5100",
                "_SOURCE_REALTIME_TIMESTAMP": "5000",
            });
            records += &format!("{record}\n");
        }
        let processes = processes_in(&records, false);
        let found: Vec<_> = processes
            .iter()
            .map(|it| (it.started.0, it.ended.0, it.exit))
            .collect();
        assert_eq!(
            found,
            [
                (1, 2, Exit::Stopped),
                (5, 6, Exit::Failed),
                (8, 9, Exit::Clean),
                (10, 11, Exit::Failed)
            ]
        );
    }

    #[test]
    fn a_kill_is_told_from_a_crash_that_ends_in_a_signal() {
        for (code, status, result, exit) in [
            ("killed", "9", "signal", Exit::Killed),
            ("killed", "6", "signal", Exit::Failed),
            ("dumped", "6", "core-dump", Exit::Failed),
            ("exited", "9", "exit-code", Exit::Failed),
        ] {
            let records = [
                json!({"MESSAGE_ID": STARTED}),
                json!({"MESSAGE_ID": PROCESS_EXITED, "COMMAND": "ExecStart", "EXIT_CODE": code, "EXIT_STATUS": status}),
                json!({"MESSAGE_ID": FAILED, "UNIT_RESULT": result}),
            ];
            let lines = records.map(|mut record| {
                record["__MONOTONIC_TIMESTAMP"] = "1".into();
                record.to_string()
            });
            let processes = processes_in(
                &lines.join(
                    "
",
                ),
                false,
            );
            assert_eq!(processes[0].exit, exit, "{code} {status}");
        }
    }
}
