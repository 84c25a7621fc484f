//! PostgreSQL, whose SIGTERM waits for idle clients and whose SIGINT aborts busy ones.

use super::{assert_prompt, stop_idle};
use crate::support::docker::{Container, DEBIAN_IMAGE};
use crate::support::eventually;
use crate::support::http::free_port;

const PSQL: &str = "psql --username postgres --no-align --tuples-only --set ON_ERROR_STOP=1";

fn start(host: &str) -> Container {
    let port = free_port();
    let mut container = Container::start(&format!(
        "-e PORT={port} -e PGPORT={port} -e PGHOST={host} {} ./postgres.sh",
        *DEBIAN_IMAGE
    ));
    container.run.expect("ready to accept connections");
    container
}

/// The query outlasts the stop request by `query_seconds`, and the transaction by two.
fn busy_clients_commit_and_an_idle_one_is_dropped(host: &str, query_seconds: u32) {
    let mut container = start(host);
    container.exec(&format!("{PSQL} -c 'create table work (name text)'"));
    let _clients = ["running-query", "paused-transaction", "idle-client"].map(|name| {
        let mut client =
            container.spawn(&format!("{PSQL} --set seconds={query_seconds} -f {name}.sql"));
        client.expect("client began");
        client
    });
    container.docker("stop -t 60");
    container.run.ends("clean shutdown", 0);
    container.run.expect("database system is shut down");
    assert_prompt(&container.run);

    container.docker("start");
    eventually("it is back", || container.spawn("pg_isready").finish().success());
    let committed = container.exec(&format!("{PSQL} -c 'select name from work order by name'"));
    assert_eq!(committed, "query\ntransaction");
}

// Each kind of client ends last once, so that neither is saved only by the wait for the other.

#[test]
#[ignore = "needs Docker"]
fn over_tcp_with_the_transaction_last() {
    busy_clients_commit_and_an_idle_one_is_dropped("127.0.0.1", 0);
}

#[test]
#[ignore = "needs Docker"]
fn over_a_unix_socket_with_the_query_last() {
    busy_clients_commit_and_an_idle_one_is_dropped("/tmp", 4);
}

#[test]
#[ignore = "needs Docker"]
fn with_no_clients() {
    stop_idle(&mut start("/tmp"));
}
