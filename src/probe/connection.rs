//! Hands ureq a connection of our own making. Its own would ask the C library for names, which a static binary cannot,
//! and would refuse certificates that Go accepts.

use std::fmt::Debug;
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::sync::Mutex;

use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport,
};
use ureq::{Agent, Error};

const BUFFER_BYTES: usize = 32 << 10;

pub trait Stream: Read + Write + Debug + Send + Sync + 'static {}

impl<T: Read + Write + Debug + Send + Sync + 'static> Stream for T {}

/// It serves one request. The stream has its own time limits.
pub fn agent_over(stream: Box<dyn Stream>, server: SocketAddr) -> Agent {
    let config = Config::builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(None)
        .user_agent("nodehooks")
        .build();
    let connection = Connection {
        stream,
        buffers: LazyBuffers::new(BUFFER_BYTES, BUFFER_BYTES),
    };
    let connected = Connected(Mutex::new(Some(connection)));
    Agent::with_parts(config, connected, Resolved(server))
}

#[derive(Debug)]
struct Resolved(SocketAddr);

impl Resolver for Resolved {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, Error> {
        let mut addresses = self.empty();
        addresses.push(self.0);
        Ok(addresses)
    }
}

#[derive(Debug)]
struct Connected(Mutex<Option<Connection>>);

impl Connector for Connected {
    type Out = Connection;

    fn connect(&self, _: &ConnectionDetails, _: Option<()>) -> Result<Option<Connection>, Error> {
        Ok(self.0.lock().ok().and_then(|mut unused| unused.take()))
    }
}

#[derive(Debug)]
struct Connection {
    stream: Box<dyn Stream>,
    buffers: LazyBuffers,
}

impl Transport for Connection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), Error> {
        self.stream.write_all(&self.buffers.output()[..amount])?;
        Ok(self.stream.flush()?)
    }

    fn await_input(&mut self, _: NextTimeout) -> Result<bool, Error> {
        let amount = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    fn is_open(&mut self) -> bool {
        false
    }
}
