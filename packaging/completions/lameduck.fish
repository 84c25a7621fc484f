complete -c lameduck -l grace -d 'The platform\'s own limit, if it is not the default. Every stage must fit in it with 1s to spare. The shutdown timeout is what is left' -r -f
complete -c lameduck -l pre-stop-delay -d 'Keep the command running, unsignalled, this long after the shutdown signal, so that load balancers can catch up. Default: 0s' -r -f
complete -c lameduck -l health-listen -d 'Serve /readyz, /livez and /metrics over HTTP. :PORT is every address' -r -f
complete -c lameduck -l user -d 'Run the command, the hooks and by default the services as this user' -r -f
complete -c lameduck -l config -d 'Run the services in this file, beside the command or without one: TOML, a folder\'s *.toml, or supervisord\'s .conf or .ini. Repeatable' -r -F
complete -c lameduck -l shutdown-timeout -d 'Time from the stop signal to SIGKILL. 0 kills at once. Default: 25s' -r -f
complete -c lameduck -l stop-on -d 'Signals that begin a shutdown. All others are forwarded. Default: TERM, INT, the --stop-signal, and a known program\'s own' -r -f
complete -c lameduck -l stop-signal -d 'What the command is sent. Default: a known program\'s own signal, or else the one that was received' -r -f
complete -c lameduck -l second-signal -d 'What a second shutdown signal does, 100ms or more after the first. Default: force, which kills everything and exits 2. A repeat of the same signal is ignored under Kubernetes and on Heroku' -r -f
complete -c lameduck -l ready-file -d 'Keep an empty file at PATH exactly while ready' -r -F
complete -c lameduck -l ready-check -d 'Be ready only while CHECK passes: tcp:[HOST:]PORT, unix:PATH, http://HOST:PORT/path, exec:COMMAND or notify' -r -f
complete -c lameduck -l live-check -d 'Stop the command once CHECK has failed three times in a row' -r -f
complete -c lameduck -l ready-interval -d 'Time between checks once one has passed. Default: 1s' -r -f
complete -c lameduck -l probe -d 'Run CHECK once and exit 0 or 1: a HEALTHCHECK without curl' -r -f
complete -c lameduck -l drain-port -d 'Hold the stop signal until no connection at all to this local port is open. Repeatable' -r -f
complete -c lameduck -l drain-timeout -d 'The longest that a drain waits. Default: 10s' -r -f
complete -c lameduck -l pre-stop -d 'Run COMMAND, without a shell, when the shutdown signal arrives' -r
complete -c lameduck -l post-stop -d 'Run COMMAND, without a shell, after every ending but a forced one, with EXIT_CODE set' -r
complete -c lameduck -l hook-timeout -d 'Kill a hook after this long. Default: 5s' -r -f
complete -c lameduck -l start -d 'Start this service, and wait until it is ready. Repeatable' -r -f
complete -c lameduck -l stop -d 'Stop this service, and keep it down. Repeatable' -r -f
complete -c lameduck -l restart -d 'Stop this service and start it again, and wait until it is ready. Replicas go one at a time. Repeatable' -r -f
complete -c lameduck -l signal -d 'Send SIGNAL to this service, or to "command". Repeatable' -r -f
complete -c lameduck -l pid -d 'The lameduck to talk to. Default: PID 1 if that is one, or else the only one that is running, or the one that runs the file of --config' -r -f
complete -c lameduck -l report -d 'Keep a JSON account of the stop at PATH' -r -F
complete -c lameduck -l log-format -d 'The form of the log on standard error. Default: text' -r -f
complete -c lameduck -s e -l ok-exit -d 'Exit 0 when the command\'s code is CODE. Repeatable' -r -f
complete -c lameduck -s r -l rewrite -d 'Send signal TO when FROM is received. A TO of 0 drops it. Repeatable' -r -f
complete -c lameduck -s p -l parent-death-signal -d 'Have lameduck receive SIGNAL when its parent dies' -r -f
complete -c lameduck -l drain -d 'After the delay, hold the stop signal until the command has no request in flight. Idle connections do not count'
complete -c lameduck -l status -d 'Ask a running lameduck for each service\'s state. With names after it, or with -v, also for what a stop would do to each process'
complete -c lameduck -s g -l whole-group -d 'Send every signal to the command\'s whole process group at once'
complete -c lameduck -s c -l single-child -d 'Send every signal to the command alone, not to its process group'
complete -c lameduck -l wait-all -d 'Keep running while the command has descendants, for programs that daemonise'
complete -c lameduck -l batch -d 'Exit 128+N if the stop signal ends the command, even one that listens'
complete -c lameduck -l health -d 'Exit 0 if all that should be up is ready, and else 1 with the causes. For a HEALTHCHECK. Names that follow choose the services'
complete -c lameduck -l logs -d 'Print the services\' recent output, with times. Names that follow choose the services'
complete -c lameduck -s f -l follow -d 'With --logs, go on printing what comes'
complete -c lameduck -l reload -d 'Read the services files again, and apply what has changed. What fails goes back to its old version. With --explain, it is a dry run'
complete -c lameduck -l json -d 'Print the reply as JSON'
complete -c lameduck -l explain -d 'Run nothing: draw the stop\'s timeline, and print the setting that covers it on each platform'
complete -c lameduck -l print-config -d 'Run nothing: print the services of --config as TOML. It shows all values, secrets too'
complete -c lameduck -s v -l verbose -d 'Log more. Twice, log every signal sent'
complete -c lameduck -s q -l quiet -d 'Log only errors'
complete -c lameduck -s h -l help -d 'Print a summary of the options'
complete -c lameduck -s V -l version -d 'Print the version'
complete -c lameduck -l foreground -d 'Give the command the terminal from the start, Ctrl-C included'
complete -c lameduck -s w -l warn-on-reap -d 'Log each orphan that is reaped'
complete -c lameduck -s P -l pause -d 'Run no command: reap orphans until the shutdown signal, then exit 0'
complete -c lameduck -s s -l subreaper -d 'Accepted for tini\'s sake. lameduck always adopts orphans'
