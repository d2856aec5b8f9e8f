//! What systemd's journal holds about a service: its starts and ends, and its output.

use serde_json::Value;

use super::last_words::last_words;
use super::systemd::QUERY_SECONDS;
use super::{EndedProcess, Exit};
use crate::host::clock::Uptime;
use crate::host::command;
use crate::host::services::Service;

/// systemd's ids for its own messages, which are the same in every language and version.
const STARTING: &str = "7d4958e842da4a758f6c1cdc7b36dcc5";
const STARTED: &str = "39f53479d3a045ac8e11786248231fbf";
const STOPPING: &str = "de5b426a63be47a7b6ac3eaac82e2f6f";
const ENDED_CLEANLY: &str = "7ad2d189f7e94e70a38c781354912448";
const FAILED: &str = "d9b373ed55a64feb8242e02dbe79a49c";

/// A crash loop of days would be too much to read, and its first hour tells how it began.
const SECONDS_READ: u64 = 3600;

fn journalctl(arguments: &[&str]) -> String {
    let arguments = [&["--boot", "--quiet", "--no-pager"], arguments].concat();
    command::read("journalctl", &arguments, QUERY_SECONDS).unwrap_or_default()
}

/// Nothing, if the journal has no word of the service in that time.
pub fn ended_processes(service: &Service, since: Uptime) -> Option<Vec<EndedProcess>> {
    let first_second = since.unix_seconds().saturating_sub(1);
    let records = journalctl(&[
        "--output=json",
        &format!("--since=@{first_second}"),
        &format!("--until=@{}", first_second + SECONDS_READ),
        "_PID=1",
        &format!("UNIT={}", service.unit),
    ]);
    if records.is_empty() {
        return None;
    }
    Some(processes_in(&records))
}

fn processes_in(records: &str) -> Vec<EndedProcess> {
    let mut ended = Vec::new();
    let mut last_start = None;
    for record in records
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
    {
        let Some(time) = time_of(&record) else {
            continue;
        };
        let exit = match record["MESSAGE_ID"].as_str() {
            Some(STARTING | STARTED) => {
                last_start = Some(time);
                continue;
            }
            Some(STOPPING) => Exit::Stopped,
            Some(ENDED_CLEANLY) => Exit::Clean,
            Some(FAILED) => Exit::Failed,
            _ => continue,
        };
        // Only the first end counts: a process that is killed for being slow to stop has not failed.
        if let Some(started) = last_start.take() {
            ended.push(EndedProcess {
                started,
                ended: time,
                exit,
                start_id: record["INVOCATION_ID"].as_str().map(str::to_owned),
            });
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
                (8, 9, Exit::Clean)
            ]
        );
    }
}
