//! Whether anything is alive behind a socket. It needs no TLS and no child process.

use std::fmt;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use crate::host::command;
use crate::node::Endpoint;

const TIME_LIMIT: Duration = Duration::from_secs(2);
/// How HTTP/2 begins. A gRPC server answers it, and a TLS server hangs up. The kernel accepts connections for a
/// frozen process too, so only a reaction shows life.
const GREETING: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Liveness {
    Up,
    /// With what happened, such as "connection refused".
    Down(String),
    /// We may not ask, or do not know where.
    Unknown,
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
pub struct Greetings(Vec<Asked<Liveness>>);

impl Greetings {
    pub fn send(sockets: &[Socket]) -> Self {
        let greet = |socket: &Socket| {
            let socket = socket.clone();
            Asked::start(TIME_LIMIT, move || socket.greet())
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
    fn greet(&self) -> Liveness {
        let reaction = match self {
            Self::Unix(path) => UnixStream::connect(path).and_then(|mut stream| {
                stream.set_read_timeout(Some(TIME_LIMIT))?;
                await_reaction(&mut stream)
            }),
            Self::Tcp(endpoint) => {
                let Some(address) = address_of(endpoint) else {
                    return Liveness::Unknown;
                };
                let server = SocketAddr::new(address, endpoint.port);
                TcpStream::connect_timeout(&server, TIME_LIMIT).and_then(|mut stream| {
                    stream.set_read_timeout(Some(TIME_LIMIT))?;
                    await_reaction(&mut stream)
                })
            }
        };
        let Err(error) = reaction else {
            return Liveness::Up;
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

fn await_reaction(stream: &mut (impl Read + Write)) -> io::Result<()> {
    stream.write_all(GREETING)?;
    stream.read(&mut [0; 256]).map(drop)
}

/// A static binary cannot use the host's name services, so this asks getent.
fn address_of(endpoint: &Endpoint) -> Option<IpAddr> {
    if endpoint.host == "localhost" {
        return Some(Ipv4Addr::LOCALHOST.into());
    }
    endpoint.address().or_else(|| {
        let found = command::read("getent", &["ahosts", "--", &endpoint.host], 1).ok()?;
        found.split_whitespace().next()?.parse().ok()
    })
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
            Greetings::send(&sockets).liveness()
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
