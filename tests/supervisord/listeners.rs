//! What reaches an event listener, and what becomes of the rest.

use super::{serve, with_links};
use crate::support::{Place, Scratch, processes};

#[test]
fn a_slow_or_broken_listener_holds_up_nothing_and_its_queue_is_bounded() {
    let file = "[eventlistener:deaf]\ncommand=sh -c 'echo READY; exec sleep 99'\nevents=EVENT\nbuffer_size=3\n\
        [eventlistener:babbler]\ncommand=yes\nevents=EVENT\n\
        [program:a]\ncommand=sh -c 'seq 3000000; echo a up 0 >&2; exec sleep 99'\nstdout_events_enabled=true\nstdout_logfile=NONE";
    let mut run = serve(Place::Wrapper, file);
    ["a up", "\"deaf\" is behind", "\"babbler\" wrote neither"]
        .into_iter()
        .for_each(|it| _ = run.expect(it));
    assert!(processes::figure(run.pid(), "RssAnon") < 8 << 10);
    run.signal("TERM");
    run.ends("incomplete shutdown", 0);
    run.expect("events for the listener \"deaf\"");
}

#[test]
fn under_its_own_name_a_listener_can_end_the_run_by_the_pidfile() {
    let file = "[supervisord]\npidfile=pid\n[program:a]\ncommand=false\nstartretries=0\n[eventlistener:end]\n\
        command=sh -c 'echo READY; read line; kill -QUIT $(cat pid); exec sleep 99'\nevents=PROCESS_STATE_FATAL";
    Scratch::new()
        .write("a.conf", file)
        .run(Place::Wrapper, "lameduck --config a.conf")
        .exits(0)
        .expect("by SIGQUIT");
}

/// Appends each event's payload to `events`, and answers with it. `$1` runs before each answer.
const ECHOES: &str = r#"
while echo READY && read -r header; do
  LC_ALL=C.UTF-8 IFS= read -r -N "${header##*len:}" payload
  printf %s "${payload#*$'\n'}" >>events
  $1
  printf 'RESULT %s\n%s' "${header##*len:}" "$payload"
done"#;

fn lines(count: u32) -> String {
    (1..=count).map(|number| format!("{number}\n")).collect()
}

#[test]
fn no_log_event_is_lost_while_the_buffer_has_room_even_at_the_shutdown() {
    // Each line is a write of its own, and the last ones come with the stop.
    let program = "trap 'seq 100001 110000; exit' TERM
        for ((line = 1; line <= 100000; line++)); do echo $line; done; echo a up 0 >&2; sleep 600 & wait";
    for log_file in ["NONE", "AUTO", "a.log"] {
        let file = format!(
            "[eventlistener:echoes]\ncommand=bash echoes\nevents=PROCESS_LOG\nbuffer_size=100000\nstopwaitsecs=120\n\
            [program:a]\ncommand=bash program\nstdout_events_enabled=true\nstdout_logfile={log_file}"
        );
        let scratch = with_links();
        scratch.write("echoes", ECHOES).write("program", program).write("supervisord.conf", file);
        let run =
            scratch.run(Place::Wrapper, "env LAMEDUCK_GRACE=10m supervisord -nc supervisord.conf");
        run.stop_when_settled("a").ends("clean shutdown", 0);
        assert!(scratch.read("events") == lines(110_000), "{log_file}");
    }
}

#[test]
fn the_handler_of_supervisor_stdout_prints_each_result_and_any_other_gets_a_warning() {
    let file = "[eventlistener:stdout]\ncommand=bash echoes\nevents=PROCESS_LOG\nresult_handler=supervisor_stdout:event_handler\n\
        [eventlistener:other]\ncommand=sleep 600\nevents=TICK_3600\nresult_handler=mine:handle\n\
        [program:a]\ncommand=sh -c 'echo é >&2; seq 20000; exec sleep 600'\nstdout_logfile=NONE\nstderr_logfile=NONE\n\
        stdout_events_enabled=true\nstderr_events_enabled=true";
    let mut run = with_links()
        .write("echoes", ECHOES)
        .write("supervisord.conf", file)
        .run(Place::Wrapper, "supervisord -nc supervisord.conf");
    run.expect("a stderr | é");
    run.expect("20000");
    run.expect("supervisord.conf:8: [eventlistener:other] result_handler: mine:handle is Python");
    let printed = run.lines.iter().filter_map(|line| line.strip_prefix("a stdout | "));
    assert!(String::from_iter(printed) == lines(20_000).replace('\n', ""));
}
