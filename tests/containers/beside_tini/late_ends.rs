//! Programs that must end before Docker kills them, and with no false failure.

use super::*;
use crate::support::docker::OWN_NETWORK;
use crate::support::eventually;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Mutex;

const WORKER: &str = "perl -le '$| = 1; $SIG{TERM} = sub { print q(work finished); exit }; print q(work began); sleep'";

fn once_it_listens(trial: &mut Trial) {
    eventually("it listens", || TcpStream::connect(("127.0.0.1", trial.port)).is_ok());
}

#[test]
#[ignore = "needs Docker"]
fn nginx_with_a_stream_and_a_worker_beside_it() {
    for nginx in ["exec ./nginx.sh", "./nginx.sh"] {
        let (streams, text) =
            (Mutex::new(Vec::new()), format!("export UPSTREAM=$OTHER_PORT; {WORKER} & {nginx}"));
        let mut trial = stop_ours(&script("sh", &text), |trial| {
            let upstream = std::net::TcpListener::bind(("127.0.0.1", trial.other_port)).unwrap();
            trial.container.run.expect("work began");
            once_it_listens(trial);
            let mut client = http::connect(trial.port);
            client.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
            let (mut source, _) = upstream.accept().unwrap();
            source
                .write_all(b"HTTP/1.0 200 OK\r\nX-Accel-Buffering: no\r\n\r\nfirst event")
                .unwrap();
            client.read_exact(&mut [0]).unwrap();
            streams.lock().unwrap().extend([client, source]);
        });
        assert!(trial.said("work finished") && trial.said("1 request in flight was cut"));
        assert!(trial.seconds < 10.0 && trial.code != 137);
        assert!(trial.container.run.expect("early call").contains("\"nginx\""));
    }
}

#[test]
#[ignore = "needs Docker"]
fn haproxy_with_an_idle_client() {
    let text = "sed 's/mode http/mode tcp/' haproxy.cfg >/tmp/cfg; UPSTREAM=$OTHER_PORT exec haproxy -db -f /tmp/cfg";
    for text in [text.into(), text.replace("-db", "-W -db")] {
        let kept = Mutex::new(Vec::new());
        let mut trial = stop_ours(&script("sh", &text), |trial| {
            let mut upstream = crate::support::Place::Wrapper
                .run(&format!("actor serve:{} up hang", trial.other_port));
            upstream.up("actor");
            once_it_listens(trial);
            kept.lock().unwrap().push((http::Kept::idle(trial.port, 20), upstream));
        });
        trial.ends("clean shutdown", 0);
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_cron_job_that_would_clean_up() {
    let shell = "trap 'echo work finished; exit' TERM; echo work began; sleep 300";
    for job in [WORKER, shell] {
        let text = "echo \"$0\" >/tmp/job; echo '@reboot root sh /tmp/job >/proc/1/fd/1' >/etc/cron.d/job; exec cron -f";
        let command = format!("{} {}", script("sh", text), shlex::try_quote(job).unwrap());
        let trial = stop_ours(&command, once_it_says("work began"));
        assert!(trial.said("work finished") && trial.seconds < 10.0 && trial.code != 137);
    }
}

#[test]
#[ignore = "needs Docker"]
fn servers_with_ways_of_their_own() {
    for server in ["dovecot", "squid", "mysqld_safe", "lighttpd-angel", "uwsgi"] {
        stop(&format!("{OWN_NETWORK} {} ./odd-servers.sh {server}", *DEBIAN_IMAGE), |trial| {
            once_it_listens(trial);
            // A server that is still starting may not have its handlers yet.
            trial.container.exec(&format!("./odd-servers.sh await-{server}"));
        })
        .ends_promptly();
    }
}

#[test]
#[ignore = "needs Docker"]
fn tomcat_is_known_behind_long_arguments() {
    let options = format!("--stop-signal INT -e CATALINA_OPTS=-Dlong={}", "x".repeat(9000));
    let mut trial = stop(&format!("{options} {} -v ./tomcat.sh", *DEBIAN_IMAGE), |it| {
        await_status(it.port, "/", 200)
    });
    trial.ends_promptly();
    assert!(trial.said("Tomcat stops best on SIGTERM"));
}

#[test]
#[ignore = "needs Docker"]
fn wrappers_that_would_lose_the_signal_or_kill_their_child() {
    let worker = WORKER.replace("print q(work finished)", "sleep 3; print q(work finished)");
    for wrapper in ["doas -u nobody", "setsid -w", "unshare -f"] {
        let text = format!("echo permit nopass root >/etc/doas.conf; exec {wrapper} {worker}");
        // Docker's profile refuses unshare(2) even with no flags.
        let line =
            format!("--security-opt seccomp=unconfined {} {}", *DEBIAN_IMAGE, script("sh", &text));
        let mut trial = stop(&line, once_it_says("work began"));
        assert!(trial.said("work finished"), "{wrapper}");
        trial.ends_promptly();
    }
}
