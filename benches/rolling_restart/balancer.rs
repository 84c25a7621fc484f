//! HAProxy with kept-alive connections, and without the retries that would hide a loss.

use crate::replica::Replica;
use crate::support::http::{free_port, get};
use crate::support::{Place, Run, Scratch, eventually};

pub struct Balancer {
    pub port: u16,
    stats: u16,
    _run: Run,
}

impl Balancer {
    pub fn start(mode: &str, replicas: &[Replica]) -> Self {
        let (port, stats, folder) = (free_port(), free_port(), Scratch::new());
        let server = |Replica { port, check_port, .. }: &Replica| {
            format!(
                "  server replica{port} 127.0.0.1:{port} check port {check_port} inter 200ms fall 2 rise 2\n"
            )
        };
        let servers: String = replicas.iter().map(server).collect();
        let pool = if mode == "http" { "http-reuse always" } else { "" };
        let config = format!(
            "global
  maxconn 1000
defaults
  retries 0
  timeout connect 5s
  timeout client 30s
  timeout server 30s
  timeout check 5s
listen stats
  mode http
  bind 127.0.0.1:{stats}
  stats uri /
listen web
  mode {mode}
  bind 127.0.0.1:{port}
  balance roundrobin
  option httpchk GET /readyz
  {pool}
{servers}"
        );
        folder.write("haproxy.cfg", config);
        Self { port, stats, _run: folder.run(Place::Wrapper, "haproxy -db -f haproxy.cfg") }
    }

    /// Waits until every replica is ready, and HAProxy has seen that.
    pub fn await_all(&self, replicas: &[Replica]) {
        let is_up = |row: &&str| {
            row.starts_with("web,replica") && row.contains(",UP,") && row.contains("L7OK")
        };
        eventually("all replicas are up", || {
            get(self.stats, "/;csv").1.lines().filter(is_up).count() == replicas.len()
                && replicas.iter().all(|replica| get(replica.check_port, "/readyz").0 == 200)
        });
    }
}
