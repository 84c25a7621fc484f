"""Runs the end-to-end tests of Debian's supervisor package, with the two names from PATH swapped in."""

import glob
import os
import sys
import unittest

import pexpect

os.environ["END_TO_END"] = "1"
from supervisor.tests.test_end_to_end import EndToEndTests

# These read Python's own output, or fail under supervisord too. 1418 is pidproxy's.
LEFT_OUT = {"565", "638", "663", "733", "1251", "1298", "1418"}
spawn = pexpect.spawn
started = []


def spawn_by_name(program, arguments, **options):
    assert (program, arguments[0]) == (sys.executable, "-m")
    started.append(spawn(arguments[1].removeprefix("supervisor."), arguments[2:], **options))
    return started[-1]


pexpect.spawn = spawn_by_name
names = unittest.defaultTestLoader.getTestCaseNames(EndToEndTests)
suite = unittest.TestSuite(EndToEndTests(name) for name in names if name.split("_")[2] not in LEFT_OUT)
result = unittest.TextTestRunner(verbosity=2).run(suite)
for child in started:
    child.close(force=True)
# The package's files name these.
for leftover in glob.glob("/tmp/issue-[0-9]*.log") + glob.glob("/tmp/supervisord.log"):
    os.remove(leftover)
print(f"passed {result.testsRun - len(result.errors) - len(result.failures)} of {result.testsRun}")
