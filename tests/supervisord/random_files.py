"""Writes seeded supervisord files of odd forms into the current folder: random_files.py COUNT"""

import os
import random
import sys

WORDS = [
    "run", "/bin/x", "a;b", "a#b", "; note", "# note", "'a b'", '"a  b"', "'", '"', "\\", '"a\\"b"', '"\\$X"', "a\\ b",
    "$X", "${{X}}", "%%", "%(here)s", "%(ENV_SET)s", "%(program_name)s", "%(group_name)5.2s", "%(process_num)03d",
    "%(process_num)-3dx", "%(numprocs)s", "%(host_node_name)s", "k=v", "k:v", "é", "''", "\n  ", "\n\n\t", "\n ;x\n  ",
]
VALUES = ["1", "a.b-c", '"x,y"', "'x y'", '""', "\"'q'\"", "a'b", "%(ENV_SET)s", '"%(here)s"', "$X", "a b", "a#b", '"%%%%"', "é"]
SWITCHES = ["true", "False", "YES", "no", "on", "0"]
LOGS = ["AUTO", "none", "Off", "/dev/stdout", "/dev/fd/2", "/dev/null", "log", "~/l", "/l/%(program_name)s_%(process_num)d", "a%%%%b"]
KEYS = {
    "priority": ["1", "-5", "999", "1000"], "autostart": SWITCHES, "autorestart": SWITCHES + ["Unexpected"],
    "startsecs": ["0", "90"], "startretries": ["0", "99"], "exitcodes": ["0,2", "1, 3", "", "0"],
    "stopsignal": ["int", "SIGQUIT", "10", "KILL"], "stopwaitsecs": ["0", "3601"], "stopasgroup": SWITCHES,
    "user": ["app", "1000"], "umask": ["002", "27"], "directory": ["/srv", "%(here)s/x", "a b", ""],
    "redirect_stderr": SWITCHES, "stdout_logfile": LOGS, "stderr_logfile": LOGS, "numprocs_start": ["1", "-1"],
    "stdout_logfile_maxbytes": ["0", "1kb", "5MB", "77"], "stderr_logfile_backups": ["0", "3"],
    "stdout_events_enabled": SWITCHES, "numprocs": ["0", "1", "3"], "bogus": ["%", "x"],
}
pick = random.choice


def line(key, value):
    return f"{pick([key, key, key.upper()])}{pick(['=', ' = ', ':', ':  '])}{value}{pick(['', '', ' ', ' ; why', chr(9) + '#why'])}\n"


def environment():
    return pick([",", ", ", ",\n   ", ";"]).join(f"{pick('ABC')}={pick(VALUES)}" for _ in range(random.randrange(3))) + pick(["", ","])


def program(kind, name):
    lines = [line("command", "x " + " ".join(random.choices(WORDS, k=random.randrange(5))))]
    lines += [line(key, pick(KEYS[key])) for key in random.choices(list(KEYS), k=random.randrange(7))]
    lines += [line("environment", environment())] * random.randrange(2)
    lines += [line("process_name", pick(["%(program_name)s_%(process_num)02d", name + "%(process_num)s"]))] * pick([0, 1, 1, 1])
    lines += [line("events", pick(["PROCESS_STATE", "tick_5, PROCESS_LOG", "EVENT"]))] * (kind == "eventlistener")
    random.shuffle(lines)
    indent = pick(["", "", "", " "])
    return f"[{kind}:{name}]{pick(['', ' ; c', ' x'])}\n" + "".join(indent + it for it in lines) + pick(["", "\n", "; end\n"])


for seed in range(int(sys.argv[1])):
    random.seed(seed)
    os.makedirs(f"{seed}/more.d")
    sections = [program("program", name) for name in random.choices("abc", k=3)]
    extras = [
        program("eventlistener", "watch"),
        "[group:g]\n" + line("programs", pick(["a", "a, b", "b,c"])) + line("priority", "7") * random.randrange(2),
        "[supervisord]\n" + line("environment", environment()) + line("user", pick(["root", "app"])),
        "[DEFAULT]\n" + line("startretries", "7"),
        "[include]\n" + line("files", pick(["more.d/*.conf", "%(here)s/more.d/b.conf more.d/[a].c?nf", "*/** none"])),
    ]
    sections += [it for it in extras if random.randrange(3) == 0]
    random.shuffle(sections)
    files = {"main.conf": "".join(sections)} | {f"more.d/{it}.conf": program("program", pick("cd")) for it in ["b", "a", ".hidden"]}
    for name, text in files.items():
        with open(f"{seed}/{name}", "w", newline=pick(["\n", "\r\n", "\r"])) as file:
            file.write(text)
