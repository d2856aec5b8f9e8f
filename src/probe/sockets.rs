//! Whether anything is alive behind a socket. It needs no TLS and no child process.

use std::fmt;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::cri;
use crate::host::command;
use crate::node::Endpoint;

const TIME_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Greeting {
    /// A gRPC server answers it, and a TLS server hangs up. The kernel accepts connections for a frozen process too,
    /// so only a reaction shows life.
    Knock,
    AskForCri,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Liveness {
    Up,
    /// It is there, but the identity that asked cannot use it.
    TurnsAway(String),
    /// Its health page names these checks.
    Failing(Vec<String>),
    /// With what happened, such as "connection refused".
    Down(String),
    /// Our client cannot do what the daemon's own can.
    CannotAsk(String),
    /// It was not asked, or we do not know where.
    #[default]
    Unknown,
}

impl Liveness {
    /// What is wrong with the server, if anything is known to be.
    pub fn fault(&self) -> Option<String> {
        match self {
            Self::Failing(checks) => {
                Some(format!("its health check fails on {}", checks.join(", ")))
            }
            Self::Down(why) => Some(why.clone()),
            Self::Up | Self::TurnsAway(_) | Self::CannotAsk(_) | Self::Unknown => None,
        }
    }

    pub fn is_down(&self) -> bool {
        self.fault().is_some()
    }

    /// Whether the question was answered as it should be. Nothing, if it could not be put.
    pub fn passes(&self) -> Option<bool> {
        match self {
            Self::CannotAsk(_) | Self::Unknown => None,
            answer => Some(*answer == Self::Up),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Socket {
    Unix(PathBuf),
    Tcp(Endpoint),
}

impl fmt::Display for Socket {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unix(path) => path.display().fmt(f),
            Self::Tcp(endpoint) => endpoint.fmt(f),
        }
    }
}

/// A question that a thread of its own is asking.
pub struct Asked<T> {
    answer: mpsc::Receiver<T>,
    deadline: Instant,
}

impl<T: Send + 'static> Asked<T> {
    pub fn start(limit: Duration, question: impl FnOnce() -> T + Send + 'static) -> Self {
        let (sender, answer) = mpsc::sync_channel(1);
        in_background(Box::new(move || drop(sender.send(question()))));
        Self {
            answer,
            deadline: Instant::now() + limit,
        }
    }

    /// Nothing, if its time ran out.
    pub fn wait(self) -> Option<T> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        self.answer.recv_timeout(left).ok()
    }
}

fn in_background(work: Box<dyn FnOnce() + Send>) {
    if let Err(error) = std::thread::Builder::new().spawn(work) {
        log::debug!("cannot start a thread: {error}");
    }
}

/// Greetings on their way to the servers of one service.
#[derive(Default)]
pub struct Greetings(Vec<Asked<Liveness>>);

impl Greetings {
    pub fn send(sockets: &[Socket], greeting: Greeting) -> Self {
        let greet = |socket: &Socket| {
            let socket = socket.clone();
            Asked::start(TIME_LIMIT, move || socket.greet(greeting))
        };
        Self(sockets.iter().map(greet).collect())
    }

    /// Up if any server is, and down only if all are.
    pub fn liveness(self) -> Liveness {
        let mut answers = Vec::new();
        for asked in self.0 {
            match asked.wait().unwrap_or_else(silence) {
                Liveness::Up => return Liveness::Up,
                answer => answers.push(answer),
            }
        }
        if answers.is_empty() || answers.contains(&Liveness::Unknown) {
            return Liveness::Unknown;
        }
        answers.swap_remove(0)
    }
}

fn silence() -> Liveness {
    Liveness::Down(format!("no answer within {} s", TIME_LIMIT.as_secs()))
}

impl Socket {
    fn greet(&self, greeting: Greeting) -> Liveness {
        let reaction = match self {
            Self::Unix(path) => UnixStream::connect(path).and_then(|mut stream| {
                stream.set_read_timeout(Some(TIME_LIMIT))?;
                await_reaction(&mut stream, greeting)
            }),
            Self::Tcp(endpoint) => connect(endpoint, TIME_LIMIT)
                .and_then(|mut stream| await_reaction(&mut stream, greeting)),
        };
        let error = match reaction {
            Ok(liveness) => return liveness,
            Err(error) => error,
        };
        match error.kind() {
            ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => Liveness::Up,
            ErrorKind::NotFound => Liveness::Down("no such socket".into()),
            ErrorKind::WouldBlock | ErrorKind::TimedOut => silence(),
            ErrorKind::ConnectionRefused
            | ErrorKind::HostUnreachable
            | ErrorKind::NetworkUnreachable => Liveness::Down(error.kind().to_string()),
            _ => Liveness::Unknown,
        }
    }
}

fn await_reaction(stream: &mut (impl Read + Write), greeting: Greeting) -> io::Result<Liveness> {
    if greeting == Greeting::Knock {
        stream.write_all(cri::PREFACE)?;
        return stream.read(&mut [0; 256]).map(|_| Liveness::Up);
    }
    if cri::may_be_served(stream)? {
        return Ok(Liveness::Up);
    }
    Ok(Liveness::Down("its CRI plugin has not loaded".into()))
}

/// Tries each of the host's addresses, as Go does. The limit holds for each read and write too.
pub(super) fn connect(server: &Endpoint, limit: Duration) -> io::Result<TcpStream> {
    let mut connected = Err(io::Error::other(format!("cannot look up {}", server.host)));
    for address in addresses_of(server) {
        connected = TcpStream::connect_timeout(&SocketAddr::new(address, server.port), limit);
        if connected.is_ok() {
            break;
        }
    }
    let stream = connected?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(limit))?;
    stream.set_write_timeout(Some(limit))?;
    Ok(stream)
}

/// A static binary cannot use the host's name services, so this asks getent.
fn addresses_of(server: &Endpoint) -> Vec<IpAddr> {
    if server.host == "localhost" {
        return vec![Ipv6Addr::LOCALHOST.into(), Ipv4Addr::LOCALHOST.into()];
    }
    if let Some(address) = server.address() {
        return vec![address];
    }
    let found = command::read("getent", &["ahosts", "--", &server.host], 1).unwrap_or_default();
    let rows = found.lines().filter(|row| row.contains("STREAM"));
    rows.filter_map(|row| row.split_whitespace().next()?.parse().ok())
        .collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn a_socket_is_up_only_if_its_server_reacts() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        let liveness = |names: &[&str]| {
            let sockets: Vec<Socket> = names.iter().map(|name| Socket::Unix(path(name))).collect();
            Greetings::send(&sockets, Greeting::Knock).liveness()
        };
        let alive = UnixListener::bind(path("alive")).unwrap();
        std::thread::spawn(move || alive.incoming().for_each(drop));
        let _frozen = UnixListener::bind(path("frozen")).unwrap();

        assert_eq!(liveness(&["gone", "alive"]), Liveness::Up);
        assert_eq!(liveness(&["gone"]), Liveness::Down("no such socket".into()));
        assert_eq!(liveness(&["frozen", "gone"]), silence());
        assert_eq!(liveness(&[]), Liveness::Unknown);
    }
}
