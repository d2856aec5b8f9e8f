//! Who listens on this machine's TCP ports, from `/proc`.

use std::net::SocketAddr;

use procfs::net::{self, TcpState};
use procfs::process::{self, FDTarget, Process};

#[derive(Debug, PartialEq)]
pub struct OpenPort {
    pub at: SocketAddr,
    inode: u64,
}

pub struct PortHolder {
    pub pid: u32,
    /// The kernel cuts it to 15 bytes.
    pub name: String,
    pub control_groups: String,
}

pub fn open() -> Vec<OpenPort> {
    let sockets = [net::tcp(), net::tcp6()].into_iter().flatten().flatten();
    let listening = sockets.filter(|socket| socket.state == TcpState::Listen);
    listening
        .map(|socket| OpenPort {
            at: SocketAddr::new(
                socket.local_address.ip().to_canonical(),
                socket.local_address.port(),
            ),
            inode: socket.inode,
        })
        .collect()
}

impl OpenPort {
    pub fn is_held_by(&self, pid: u32) -> bool {
        let files = Process::new(pid.cast_signed()).and_then(|process| process.fd());
        let mut targets = files
            .into_iter()
            .flatten()
            .flatten()
            .map(|file| file.target);
        targets.any(|target| matches!(target, FDTarget::Socket(inode) if inode == self.inode))
    }

    /// Nothing, if it is gone or hidden from us.
    pub fn holder(&self) -> Option<PortHolder> {
        let mut pids = process::all_processes()
            .ok()?
            .flatten()
            .map(|it| it.pid.cast_unsigned());
        let pid = pids.find(|pid| self.is_held_by(*pid))?;
        let read = |name| fs_err::read_to_string(format!("/proc/{pid}/{name}")).ok();
        Some(PortHolder {
            pid,
            name: read("comm")?.trim_end().into(),
            control_groups: read("cgroup")?,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    #[test]
    fn our_own_listener_is_found() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let open = super::open();
        let port = open.iter().find(|port| port.at == address).unwrap();
        assert!(port.is_held_by(std::process::id()));
        assert!(port.holder().is_some());
    }
}
