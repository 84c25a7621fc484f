//! A web server in a container, which answers `/` at once and `/1500` slowly.

use super::{request_began, stop_with_a_request_in_flight};
use crate::support::docker::Container;
use crate::support::http::{await_status, free_port};
use crate::support::{Place, Run};

pub const NGINX: &str = "./nginx.sh";
pub const HTTPD: &str = "./httpd.sh event";
/// With a master process, as in its official image.
pub const HAPROXY: &str = "haproxy -W -db -f haproxy.cfg";
pub const HTTP_SERVER: &str = "python3 slow_http.py";

pub struct Site {
    pub container: Container,
    pub port: u16,
    upstream: Option<Run>,
}

impl Site {
    /// `line` is the rest of a `docker run` command. The port is `$PORT`, in the container's
    /// environment and in `line`.
    pub fn start(line: &str) -> Self {
        let port = free_port();
        let line = line.replace("$PORT", &port.to_string());
        let container = Container::start(&format!("-e PORT={port} {line}"));
        await_status(port, "/", 200);
        Self { container, port, upstream: None }
    }

    /// The same, for a proxy. What it passes requests to, at `$UPSTREAM`, outlives the container.
    pub fn proxy(line: &str) -> Self {
        let port = free_port();
        let mut upstream = Place::Wrapper.run(&format!("actor serve:{port} up hang"));
        upstream.up("actor");
        Self { upstream: Some(upstream), ..Self::start(&format!("-e UPSTREAM={port} {line}")) }
    }

    /// Runs `docker stop` while a request is in flight. The request finishes, and the code is 0.
    #[track_caller]
    pub fn stop_busy(&mut self) -> &mut Run {
        let began = |container: &mut Container| match &mut self.upstream {
            Some(upstream) => _ = upstream.expect("request began"),
            None => request_began(container),
        };
        stop_with_a_request_in_flight(&mut self.container, self.port, began);
        &mut self.container.run
    }

    #[track_caller]
    pub fn stop_idle(&mut self) {
        super::stop_idle(&mut self.container);
    }
}
