//! What systemd's journal holds about a service: its starts and ends, and its output.

use serde_json::Value;

use super::last_words::last_words;
use super::systemd::QUERY_SECONDS;
use super::{EndedProcess, Exit, ProcessRecord};
use crate::host::clock::Uptime;
use crate::host::command;
use crate::host::services::Service;

/// systemd's ids for its own messages, which are the same in every language and version.
const STARTING: &str = "7d4958e842da4a758f6c1cdc7b36dcc5";
const STARTED: &str = "39f53479d3a045ac8e11786248231fbf";
const STOPPING: &str = "de5b426a63be47a7b6ac3eaac82e2f6f";
const ENDED_CLEANLY: &str = "7ad2d189f7e94e70a38c781354912448";
const FAILED: &str = "d9b373ed55a64feb8242e02dbe79a49c";

/// About a day of a crash loop. More would take too long to read.
const MOST_RECORDS: usize = 25_000;

fn journalctl(arguments: &[&str]) -> String {
    let arguments = [&["--boot", "--quiet", "--no-pager"], arguments].concat();
    command::read("journalctl", &arguments, QUERY_SECONDS).unwrap_or_default()
}

/// Nothing, if the journal has no word of the service in that time.
pub fn record(service: &Service, since: Uptime) -> Option<ProcessRecord> {
    let first_second = since.unix_seconds().saturating_sub(1);
    let mut arguments = vec![
        "--output=json".to_owned(),
        format!("--since=@{first_second}"),
        format!("--lines={MOST_RECORDS}"),
        "_PID=1".to_owned(),
        format!("UNIT={}", service.unit),
    ];
    arguments.extend(
        [STARTING, STARTED, STOPPING, ENDED_CLEANLY, FAILED].map(|id| format!("MESSAGE_ID={id}")),
    );
    let records = journalctl(&arguments.iter().map(String::as_str).collect::<Vec<_>>());
    if records.is_empty() {
        return None;
    }
    // A full journal drops its oldest records first.
    let reaches_back =
        !journalctl(&["--lines=1", &format!("--until=@{}", first_second + 1)]).is_empty();
    Some(ProcessRecord {
        ended: processes_in(&records),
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

fn processes_in(records: &str) -> Vec<EndedProcess> {
    let mut ended = Vec::new();
    let mut running: Option<(Uptime, Value)> = None;
    for record in records
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
    {
        let Some(time) = time_of(&record) else {
            continue;
        };
        let exit = match record["MESSAGE_ID"].as_str() {
            Some(STOPPING) => Exit::Stopped,
            Some(ENDED_CLEANLY) => Exit::Clean,
            // Before systemd 240, the only sign of a failure is a start that follows no stop.
            _ => Exit::Failed,
        };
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

pub fn log(service: &Service, start_id: Option<&str>) -> Vec<String> {
    // Usage text alone can be some hundreds of lines.
    let output =
        |selector: &str| last_words(&journalctl(&["--output=cat", "--lines=2000", selector]));
    if let Some(id) = start_id {
        let words = output(&format!("_SYSTEMD_INVOCATION_ID={id}"));
        if !words.is_empty() {
            return words;
        }
    }
    output(&format!("--unit={}", service.unit))
}

/// What one start of a service printed. If it printed nothing, what systemd said about that start.
pub fn output_of_start(start_id: &str) -> String {
    let output = |field: &str| {
        journalctl(&[
            "--output=cat",
            "--lines=2000",
            &format!("{field}={start_id}"),
        ])
    };
    let own = output("_SYSTEMD_INVOCATION_ID");
    if own.trim().is_empty() {
        return output("INVOCATION_ID");
    }
    own
}

/// The end of what a service has printed since then.
pub fn output_since(service: &Service, since: Uptime) -> String {
    journalctl(&[
        "--output=cat",
        "--lines=2000",
        &format!("--since=@{}", since.unix_seconds()),
        &format!("_SYSTEMD_UNIT={}", service.unit),
    ])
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
        let processes = processes_in(&records);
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
}
