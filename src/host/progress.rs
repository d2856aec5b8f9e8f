//! Tells a person what the command is waiting for, once that has taken a second.

use std::io::{IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, Once, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use crate::terminal;

const WORTH_TELLING: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(200);
const ERASE_LINE: &str = "\r\x1b[K";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Display {
    /// One line that counts the seconds, and is erased.
    Terminal,
    /// A line for each wait.
    Log,
}

/// Who may be reading a stderr that is not a terminal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    Person,
    Program,
}

struct Waits {
    /// Oldest first.
    current: Vec<(Instant, String)>,
    shown: Option<String>,
}

static DISPLAY: OnceLock<Display> = OnceLock::new();
static WAITS: Mutex<Waits> = Mutex::new(Waits {
    current: Vec::new(),
    shown: None,
});

/// Until this is called, waits are silent and cost nothing.
pub fn enable(audience: Audience) {
    if std::io::stderr().is_terminal() {
        DISPLAY.get_or_init(|| Display::Terminal);
    } else if audience == Audience::Person {
        DISPLAY.get_or_init(|| Display::Log);
    }
}

/// The wait ends when this is dropped.
pub struct Waiting {
    since: Instant,
    pub what: String,
}

pub fn waiting_for(what: &str) -> Waiting {
    static TICKER: Once = Once::new();
    let since = Instant::now();
    if let Some(&display) = DISPLAY.get() {
        waits().current.push((since, what.into()));
        // Without the thread the command only waits in silence.
        TICKER.call_once(|| drop(std::thread::Builder::new().spawn(move || tick(display))));
    }
    Waiting {
        since,
        what: what.into(),
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let mut waits = waits();
        waits.current.retain(|(since, _)| *since != self.since);
        if waits.shown.as_ref() == Some(&self.what) && DISPLAY.get() == Some(&Display::Terminal) {
            waits.shown = None;
            write(ERASE_LINE);
        }
    }
}

fn waits() -> MutexGuard<'static, Waits> {
    WAITS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn tick(display: Display) {
    loop {
        std::thread::sleep(TICK);
        let mut waits = waits();
        // The oldest is the one that a person would recognise. The others are its steps.
        let Some((since, what)) = waits.current.first().cloned() else {
            continue;
        };
        let waited = since.elapsed();
        if waited < WORTH_TELLING {
            continue;
        }
        let line = terminal::line(&format!("Waiting for {what}"));
        match display {
            Display::Terminal => write(&format!("{ERASE_LINE}{line} ({} s)", waited.as_secs())),
            Display::Log if waits.shown.as_ref() != Some(&what) => write(&format!("{line}\n")),
            Display::Log => {}
        }
        waits.shown = Some(what);
    }
}

fn write(text: &str) {
    // A terminal that has gone away is no reason to stop.
    let _ = std::io::stderr().write_all(text.as_bytes());
}
