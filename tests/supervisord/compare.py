"""Compares `lameduck --print-config` with supervisord's own parser: compare.py FILE...

Prints each disagreement, and then how many files supervisord accepted and how many of those agree.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
import tomllib

from supervisor import datatypes, options
from supervisor.events import EventTypes

# Users and folders need not exist. A user's name stands in for its uid.
options.name_to_uid = options.gid_for_uid = lambda name: name
options.colon_separated_user_group = lambda name: (name, name)
options.existing_directory = options.existing_dirpath = datatypes.existing_dirpath = os.path.expanduser
options.ServerOptions.import_spec = lambda self, spec: None
options.ServerOptions.server_configs_from_parser = lambda self, parser: []
read_file = options.UnhosedConfigParser.read_file


def read_fragment(self, file, source=None):
    read_file(self, file, source)
    if not self.has_section("supervisord"):
        self.add_section("supervisord")


options.UnhosedConfigParser.read_file = read_fragment
OWN_STREAMS = {"/dev/stdout": "stdout", "/dev/stderr": "stderr", "/dev/null": "discard", None: "discard"}
for number, stream in (1, "stdout"), (2, "stderr"):
    OWN_STREAMS |= {f"/dev/fd/{number}": stream, f"/proc/self/fd/{number}": stream}


def log_of(process, stream):
    path, size, backups = (getattr(process, f"{stream}_logfile{key}") for key in ("", "_maxbytes", "_backups"))
    if path is datatypes.Automatic or (path is None and getattr(process, f"{stream}_syslog")):
        return "prefixed"
    return OWN_STREAMS.get(path) or {"file": path, "max-size": size, "backups": backups}


def words(command):
    try:
        split = shlex.split(command)
    except ValueError:
        split = []
    return split if split and split[0] else ["(unparsable-command)"]


def by_supervisord(path):
    server = options.ServerOptions()
    server.here = os.path.abspath(os.path.dirname(path))
    top = server.read_config(path)
    services = {}
    for group in top.process_group_configs:
        events = sorted(name for name, it in vars(EventTypes).items() if it in getattr(group, "pool_events", []))
        for it in group.process_configs:
            services[options.make_namespec(group.name, it.name)] = {
                "command": words(it.command),
                "workdir": it.directory or None,
                "user": it.uid or (top.user if top.user not in ("root", "0") else None),
                "umask": it.umask,
                "env": it.environment,
                "phase": group.priority,
                "autostart": it.autostart,
                "restart": {False: "never", datatypes.RestartUnconditionally: "always"}.get(it.autorestart, "on-failure"),
                "expected-exit": it.exitcodes,
                "min-uptime": it.startsecs,
                "start-retries": it.startretries,
                "stop-signal": int(it.stopsignal),
                "whole-group": it.stopasgroup,
                "shutdown-timeout": it.stopwaitsecs,
                "output": "discard" if events else log_of(it, "stdout"),
                "errors": "joined" if it.redirect_stderr else log_of(it, "stderr"),
                "events": events,
            }
    return services


def seconds(text):
    units = {"s": 1, "m": 60, "h": 3600, "day": 86400, "days": 86400}
    return sum(int(number) * units[unit] for number, unit in re.findall(r"(\d+)([a-z]+)", text))


def by_lameduck(path):
    run = subprocess.run(["lameduck", "--config", path, "--print-config"], capture_output=True, text=True)
    if run.returncode:
        return run.stderr
    services = {}
    for name, it in tomllib.loads(run.stdout.replace("$${{", "${{")).get("service", {}).items():
        output = it.get("output", "stdout")
        errors = it.get("errors", "prefixed" if output == "prefixed" else "stderr")
        # lameduck opens its own stream as a file only where a listener is told of it.
        output, errors = (OWN_STREAMS.get(to["file"], to) if isinstance(to, dict) else to for to in (output, errors))
        services[name] = {
            "command": it["command"],
            "workdir": it.get("workdir"),
            "user": it.get("user"),
            "umask": int(it["umask"], 8) if "umask" in it else None,
            "env": it.get("env", {}),
            "phase": it.get("phase", 0),
            "autostart": it.get("autostart", True),
            "restart": it.get("restart", "never"),
            "expected-exit": it.get("expected-exit", [0]),
            "min-uptime": seconds(it["min-uptime"]),
            "start-retries": it.get("start-retries", 3),
            "stop-signal": int(signal.Signals[it.get("stop-signal", "SIGTERM")]),
            "whole-group": it.get("whole-group", False),
            "shutdown-timeout": seconds(it["shutdown-timeout"]),
            "output": output,
            "errors": errors,
            "events": sorted(set(it.get("events", []))),
        }
    return services


accepted = agreed = 0
for path in sys.argv[1:]:
    try:
        expected = by_supervisord(path)
    except Exception:
        continue
    found = by_lameduck(path)
    accepted += 1
    agreed += found == expected
    if isinstance(found, str) or found.keys() != expected.keys():
        print(f"{path}: {found} and not {list(expected)}")
        continue
    for name, keys in expected.items():
        for key in (key for key in keys if found[name][key] != keys[key]):
            print(f"{path}: {name}.{key}: {found[name][key]!r} and not {keys[key]!r}")
print(accepted, agreed)
