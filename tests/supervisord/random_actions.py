"""Plays seeded scenarios against the supervisord and supervisorctl of PATH, and prints all that it sees.

A program's start may fail at once. Otherwise it runs until it is sent an exit code. Each step waits
until nothing is under way, so the output does not depend on time.
"""

import concurrent.futures
import os
import random
import re
import subprocess
import sys
import time
import xmlrpc.client

from supervisor.xmlrpc import SupervisorTransport

STEPS = 16
PROGRAM = """
echo >>"$1.runs"
code=$(sed -n "$(wc -l <"$1.runs")p" "$1.plan")
[ -z "$code" ] || exit "$code"
read -r code
exit "$code"
"""
LISTENER = """
from supervisor import childutils
while True:
    header, payload = childutils.listener.wait()
    with open("events", "a") as file:
        print(header["eventname"], payload.replace("\\n", " "), file=file)
    childutils.listener.ok()
"""
HEAD = """
[supervisord]
nodaemon=true
childlogdir=%(here)s
[unix_http_server]
file=%(here)s/socket
[supervisorctl]
serverurl=unix://%(here)s/socket
[rpcinterface:supervisor]
supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface
[eventlistener:listener]
command=/usr/bin/python3 listener.py
events=PROCESS_STATE,REMOTE_COMMUNICATION
buffer_size=1000
startsecs=0
[group:g]
programs=c,d
"""
NAMES = ["a", "b", "g:c", "g:d"]


def wait_until(holds):
    while not holds():
        time.sleep(0.05)


class Scenario:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.folder = os.path.abspath(str(seed))
        self.lines = []
        self.programs = {name[-1]: self.random_keys() for name in NAMES}
        os.mkdir(self.folder)
        self.write("program.sh", PROGRAM)
        self.write("listener.py", LISTENER)
        file = HEAD
        for name, keys in self.programs.items():
            file += f"[program:{name}]\ncommand=sh program.sh {name}\n"
            file += "".join(f"{key}={value}\n" for key, value in keys.items())
            plan = self.random.choices(["", "", "", "0", "2"] if keys["startsecs"] else [""], k=40)
            self.write(f"{name}.plan", "\n".join(plan))
        self.write("supervisord.conf", file)

    def random_keys(self):
        return {
            "autostart": self.random.choice(["true", "true", "false"]),
            "autorestart": self.random.choice(["true", "false", "unexpected"]),
            "exitcodes": self.random.choice(["0", "0,2", "2"]),
            "startsecs": self.random.choice([0, 0, 2]),
            "startretries": self.random.choice([0, 1]),
            "priority": self.random.choice([1, 999]),
        }

    def write(self, name, text):
        with open(f"{self.folder}/{name}", "w") as file:
            file.write(text)

    def read(self, name):
        with open(f"{self.folder}/{name}", "a+") as file:
            file.seek(0)
            return file.read()

    def api(self):
        transport = SupervisorTransport(None, None, f"unix://{self.folder}/socket")
        return xmlrpc.client.ServerProxy("http://localhost", transport).supervisor

    def is_settled(self, info):
        keys = self.programs.get(info["name"])
        if info["statename"] == "EXITED":
            is_expected = str(info["exitstatus"]) in keys["exitcodes"].split(",")
            return keys["autorestart"] == "false" or (keys["autorestart"] == "unexpected" and is_expected)
        if info["statename"] == "STOPPED":
            return info["start"] > 0 or (keys is not None and keys["autostart"] == "false")
        return info["statename"] in ("RUNNING", "FATAL")

    def settle(self, dying=()):
        def is_quiet():
            infos = self.api().getAllProcessInfo()
            return all(self.is_settled(info) and info["pid"] not in dying for info in infos)

        wait_until(is_quiet)
        for info in self.api().getAllProcessInfo():
            self.lines.append("  {name} {state} {statename} {exitstatus} {spawnerr!r}".format(**info))

    def ctl(self, action):
        command = ["supervisorctl", "-c", "supervisord.conf", *action.split()]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        output = re.sub(r"(?m)pid \d+, uptime.*|\w{3} \d\d [\d:]+ [AP]M|^[1-9]\d*$", "...", done.stdout)
        # supervisord names several programs in the order that they happen to finish.
        self.lines.append(f"{action} gives {done.returncode} {sorted(output.splitlines())}")

    def step(self):
        name = self.random.choice(NAMES)
        target = self.random.choice([name, name, name, "g:*", "nothing"])
        infos = self.api().getAllProcessInfo()
        pids = {info["name"]: info["pid"] for info in infos if info["pid"]}
        hit = {"g:*": "cd", "nothing": ""}.get(target, name[-1])
        kind = self.random.choice(["exit"] * 4 + ["start", "stop", "restart", "signal", "other"] * 2)
        if kind == "exit":
            try:
                self.lines.append(f"{name} exits: {self.api().sendProcessStdin(name, self.random.choice('012') + chr(10))}")
            except xmlrpc.client.Fault as fault:
                self.lines.append(f"{name} exits: {fault}")
            return self.settle([pids.get(name[-1])])
        if kind == "signal":
            self.ctl(f"signal {self.random.choice(['TERM', 'KILL'])} {target}")
            return self.settle([pids.get(letter) for letter in hit])
        if kind == "other":
            self.ctl(self.random.choice(["status", f"status {target}", f"pid {name}", "start all", "avail", f"clear {name}"]))
        else:
            self.ctl(f"{kind} {target}")
        self.settle()

    def play(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        server = subprocess.Popen(["supervisord", "-c", "supervisord.conf"], cwd=self.folder, **quiet)
        wait_until(lambda: "supervisord started" in self.read("supervisord.log"))
        self.settle()
        for _ in range(STEPS):
            self.step()
        self.api().sendRemoteCommEvent("the", "end")
        wait_until(lambda: "type:the end" in self.read("events"))
        events = self.read("events").splitlines()
        self.ctl("shutdown")
        self.lines.append(f"the server exits {server.wait()}")
        log = [line[24:] for line in self.read("supervisord.log").splitlines()]
        for name in self.programs:
            self.lines += [line for line in events if f"processname:{name} " in line]
            self.lines += [line for line in log if re.search(rf"(spawned|success|exited|gave up|stopped): '?{name}\b", line)]
        return [re.sub(r"(pid[: ])[1-9]\d*", r"\1N", line) for line in self.lines]


seeds = range(int(sys.argv[1]), int(sys.argv[2]))
with concurrent.futures.ThreadPoolExecutor(len(seeds)) as pool:
    playing = [pool.submit(Scenario(seed).play) for seed in seeds]
    # The caller waits only so long for the next line.
    while concurrent.futures.wait(playing, timeout=10).not_done:
        print("playing", flush=True)
    for seed, scenario in zip(seeds, playing):
        for line in scenario.result():
            print(f"seed {seed}: {line}")
