//! Reading the files, and `--print-config`.

use crate::support::{Place, Run, Scratch};
use lameduck::config::ShutdownTimeout;

fn print(scratch: &Scratch, name: &str) -> Run {
    scratch.run(Place::Wrapper, &format!("lameduck --config {name} --print-config"))
}

#[test]
fn a_bad_file_gets_its_name_its_line_and_the_cause() {
    for (lines, place, cause) in [
        ("command=x\nautostart=maybe", "a.conf:3", "autostart"),
        ("directory=/", "a.conf:1", "command: missing"),
        ("command=x %(ENV_UNSET)s", "a.conf:2", "UNSET is not set"),
        ("command=echo 100%", "a.conf:2", "write %%"),
        ("command=x\nsecret", "a.conf:3", "not KEY=VALUE"),
        ("command=x\nenvironment=A=secret@b", "a.conf:3", "in quotes"),
        ("command=x\nnumprocs=2", "a.conf:3", "process_name"),
        ("command=x\nnumprocs=999999999", "a.conf:3", "more than 1000"),
        ("command=x\n[group:g]\nprograms=b", "a.conf:4", "no [program:b]"),
        ("command=x\n[include]\nfiles=b.ini", "b.ini:2", "startsecs"),
        (
            &format!("command=x\n[include]\nfiles={}", "a.conf ".repeat(3000)),
            "a.conf:4",
            "2,000 files",
        ),
        (
            &format!("command=x\n[include]\nfiles={}x", "*/../".repeat(30)),
            "a.conf:4",
            "100,000 names",
        ),
    ] {
        let scratch = Scratch::new();
        std::fs::create_dir(scratch.path("other")).unwrap();
        scratch
            .write("a.conf", format!("[program:a]\n{lines}\n"))
            .write("b.ini", "[program:a]\nstartsecs=x");
        let mut run = print(&scratch, "a.conf");
        run.refuses(&[place, cause]);
        assert_eq!(run.count("secret"), 0);
    }
}

#[test]
fn what_is_ignored_gets_one_warning_with_a_suggestion() {
    let file = "\u{feff}[rpcinterface:twiddler]\r\nsupervisor.rpcinterface_factory=twiddler:make\r\n[program:a]\r\ncommand=x\r\nautorestrat=true\r\n[programm:b]\r\n";
    let mut run = print(Scratch::new().write("A.INI", file), "A.INI");
    run.exits(0).assert_order(&[
        "A.INI:1: [rpcinterface:twiddler]: this extension is Python",
        "did you mean autorestart?",
        "did you mean program?",
        "[service.a]",
    ]);
    assert_eq!(run.log().len(), 3);
}

#[test]
fn a_toml_file_with_supervisords_ending_still_opens() {
    let mut run = print(Scratch::new().write("s.conf", "[service.a]\ncommand = 'x y'"), "s.conf");
    assert_eq!(run.exits(0).lines, ["[service.a]", r#"command = ["x", "y"]"#]);
}

#[test]
fn what_is_printed_reads_back_as_the_same_services() {
    let toml = r#"
        [service.a]
        command = ["x", "$${{A}}", "\u007f\n\"é"]
        replicas = 2
        user = "no-such:group"
        env = { "A B" = "${{REPLICA}}" }
        listen = [":80", "localhost:81", "[::1]:82", "./socket"]
        listen-mode = "660"
        ready-check = { check = "exec:x 'a b'", failures = 2, timeout = "1.5s" }
        live-check = "http://db:1/x?y"
        drain = true
        drain-timeout = 3
        stop-signal = "RTMIN+3"
        output = "prefixed"
        errors = "stderr"
        [service."b c"]
        command = "x"
        once = true
        after = "a"
        start-timeout = 60
        [service.c]
        command = "x"
        schedule = "@daily"
        timezone = "Asia/Tokyo"
    "#;
    let conf = "[fcgi-program:f]\ncommand=x\nsocket=unix:///s\nexitcodes=2\nstopasgroup=1\nstdout_events_enabled=1\n\
        [eventlistener:l]\ncommand=x\nevents=PROCESS_LOG\nbuffer_size=3\nstderr_logfile=/no/log\n";
    let scratch = Scratch::new();
    scratch.write("a.toml", toml).write("a.conf", conf);
    for name in ["a.toml", "a.conf"] {
        scratch.write("printed", print(&scratch, name).exits(0).lines.join("\n"));
        let [mut first, second] = [name, "printed"].map(|file| {
            lameduck::config::load::files(&[scratch.path(file)], None, None).unwrap().services
        });
        for spec in &mut first {
            spec.env
                .extend(spec.replica.take().map(|it| ("REPLICA".into(), it.to_string().into())));
            spec.after = spec
                .after
                .iter()
                .flat_map(|it| [0, 1].map(|number| format!("{it}.{number}")))
                .collect();
            // Printing writes a default timeout out.
            if let ShutdownTimeout::ByDefault(timeout) = spec.shutdown_timeout {
                spec.shutdown_timeout = ShutdownTimeout::After(timeout);
            }
        }
        assert_eq!(first, second);
    }
}

#[test]
fn what_processes_sections_or_wildcards_multiply_is_refused() {
    let many = "[program:a]\nprocess_name=%(process_num)d\nnumprocs=1000\ncommand=x";
    let wide = "%(here)65535s".repeat(30);
    let blanks = "%(here)65535.0s".repeat(30);
    let long = "x".repeat(500_000);
    let numbered = |count: usize, template: &str| {
        String::from_iter((0..count).map(|index| template.replace('N', &index.to_string())))
    };
    let listener = many.replace("program", "eventlistener");
    for (file, cause) in [
        (format!("{many} {wide}"), "numprocs: the values expand"),
        (format!("{many}\nautostart=1{blanks}"), "numprocs: the values expand"),
        (format!("{many} {}", "%(here).0s".repeat(50_000)), "numprocs: the values expand"),
        (format!("{many}\nexitcodes={}", "0,".repeat(50_000)), "4,000,000 words"),
        (format!("{listener}\nevents={}", "TICK,".repeat(20_000)), "4,000,000 words"),
        (format!("{many}\nenvironment={}", "A=1,".repeat(20_000)), "4,000,000 words"),
        (
            format!("{many}\n[supervisord]\nenvironment={}", numbered(5000, "AN=1,")),
            "4,000,000 words",
        ),
        (format!("{many}\nuser={long}"), "128 MiB"),
        (format!("{many}\n[supervisord]\nuser={long}"), "128 MiB"),
        (
            format!("[DEFAULT]\npriority=1{blanks}\n{}", numbered(5000, "[group:N]\n")),
            "priority: the values expand",
        ),
        (format!("{many}\nstdout_logfile=/tmp{}x", "/".repeat(100_000)), "100 slashes"),
        (format!("[program:{long}]\ncommand=x"), "1,024 bytes"),
        (format!("{many}\n{long}=1\n{}", " x\n".repeat(100_000)), "1,024 bytes"),
        (format!("{many}\n{}", "a=\n".repeat(200_000)), "200,000 keys"),
        (format!("[include]\nfiles={}{long}", "*/../".repeat(10)), "patterns are too long"),
    ] {
        let scratch = Scratch::new();
        std::fs::create_dir(scratch.path("other")).unwrap();
        let mut run = print(scratch.write("a.conf", file), "a.conf");
        run.refuses(&["a.conf:", cause]);
    }
}

#[test]
fn a_thousand_processes_with_a_large_environment_are_within_the_limits() {
    let variables = String::from_iter((0..100).map(|index| format!("NAME_{index}=\"a b\",")));
    let file = format!(
        "[program:a]\nprocess_name=%(process_num)d\nnumprocs=1000\ncommand=x\n\
        exitcodes=2,0,2\nenvironment={variables}"
    );
    let mut run = print(Scratch::new().write("a.conf", file), "a.conf");
    assert_eq!(run.exits(0).count("expected-exit = [2, 0]"), 1000);
}
