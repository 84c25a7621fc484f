# shellcheck shell=sh
serve <<'CONF'
[program:cat]
command=cat
startsecs=0
stdout_logfile=%(here)s/cat.log
stderr_logfile=NONE
priority=5
user=nobody
directory=/
exitcodes=0,2
stopsignal=INT
stopwaitsecs=3
[group:g]
programs=slow,crash
[program:slow]
command=sleep 99
autostart=false
startsecs=60
priority=7
[program:crash]
command=false
autostart=false
startretries=0
redirect_stderr=true
CONF
await cat RUNNING
/usr/bin/python3 - <<'PYTHON'
import os, re, time, xmlrpc.client
from supervisor.xmlrpc import SupervisorTransport
server = xmlrpc.client.ServerProxy("http://localhost", SupervisorTransport(None, None, "unix://socket"))
supervisor, system = server.supervisor, server.system

def show(call):
    try:
        result = eval(call)
    except xmlrpc.client.Fault as fault:
        # The text of this one names a file, or says why there is none.
        result = fault.faultCode if fault.faultCode == 20 else fault
    print(call, "gives", str(result).replace(os.getcwd(), "here"))

def wait_until(holds):
    while not holds():
        time.sleep(0.02)

def without(table, *keys):
    return sorted((key, type(value) if key in keys else value) for key, value in table.items())

def state(name):
    return supervisor.getProcessInfo(name)["statename"]

for call in """
system.listMethods()
[(name, len(system.methodSignature(name))) for name in system.listMethods()]
system.methodSignature("supervisor.readLog"), system.methodSignature("nothing")
supervisor.getAPIVersion(), supervisor.getVersion(), supervisor.getSupervisorVersion(), supervisor.getIdentification()
supervisor.getState(), supervisor.getPID() == int(open("supervisord.pid").read())
supervisor.nothing()
server.supervisor.supervisord.options.execve()
supervisor.getState(1)
supervisor.getProcessInfo()
supervisor.getProcessInfo("nothing")
supervisor.getProcessInfo("g:*")
supervisor.getProcessInfo("slow")
supervisor.getProcessInfo("CAT")
without(supervisor.getProcessInfo("cat:cat"), "start", "now", "pid", "description")
[(info["group"], info["name"], info["start"] > 0, info["stop"]) for info in supervisor.getAllProcessInfo()]
[without(info, "stdout_logfile", "stderr_logfile") for info in supervisor.getAllConfigInfo()]
supervisor.sendProcessStdin("cat", "0123456789<é>\\n")
supervisor.sendProcessStdin("g:slow", "x")
wait_until(lambda: os.path.getsize("cat.log"))
[supervisor.readProcessStdoutLog("cat", *span) for span in [(0, 0), (2, 3), (-5, 0), (-99, 0), (9, 99), (99, 0), ("1", "2")]]
supervisor.readProcessStdoutLog("cat", -1, 1)
supervisor.readProcessStdoutLog("cat", 0, -1)
supervisor.readProcessStderrLog("cat", 0, 0)
[supervisor.tailProcessStdoutLog("cat", *span) for span in [(0, 0), (0, 5), (0, 15), (0, 99), (14, 5), (15, 5), (99, 5)]]
supervisor.tailProcessStderrLog("cat", 0, 9)
supervisor.sendProcessStdin("cat", "x" * 300000), wait_until(lambda: os.path.getsize("cat.log") == 300015)
len(supervisor.readProcessLog("cat", 0, 0))
supervisor.clearProcessLogs("cat"), os.path.getsize("cat.log"), supervisor.clearAllProcessLogs()
"spawned: 'cat'" in supervisor.readLog(0, 0), supervisor.clearLog(), "spawned" in supervisor.readLog(0, 0)
supervisor.startProcess("cat")
supervisor.startProcess("g:crash")
supervisor.startProcess("g:slow", False), state("g:slow")
supervisor.signalProcess("g:slow", "CONT"), supervisor.signalProcess("g:*", "18"), supervisor.signalAllProcesses("CONT")
supervisor.signalProcess("cat", "NOPE")
supervisor.signalProcessGroup("g", "NOPE")
supervisor.signalProcess("g:crash", "HUP")
supervisor.removeProcessGroup("g")
supervisor.stopProcess("g:slow", False), wait_until(lambda: state("g:slow") == "STOPPED")
supervisor.stopProcess("g:slow")
supervisor.stopProcessGroup("g"), supervisor.removeProcessGroup("g"), supervisor.reloadConfig()
[(info["name"], info["inuse"]) for info in supervisor.getAllConfigInfo()]
supervisor.addProcessGroup("g"), state("g:crash")
supervisor.addProcessGroup("g")
supervisor.addProcessGroup("nothing")
supervisor.stopProcessGroup("nothing")
supervisor.stopAllProcesses(), supervisor.getProcessInfo("cat")["exitstatus"], supervisor.startProcessGroup("cat")
system.multicall([{"methodName": "supervisor.getAPIVersion"}, {"methodName": "supervisor.stopProcess", "params": ["x"]}, {}, {"methodName": "system.multicall"}])
supervisor.shutdown()
""".strip().splitlines():
    show(call)
PYTHON
finish
