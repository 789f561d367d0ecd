"""The installed tree of rocr-rs, and the commands that start its programs.

The tree is kept here, where the dynamic loader does not look, so that it cannot displace AMD's runtime.
"""

import os
import signal
import sys

PREFIX = os.path.dirname(os.path.abspath(__file__))


def _become(name: str) -> None:
    # Python ignores these, which the user's program would inherit.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(PREFIX, "bin", name)
    os.execv(program, [program, *sys.argv[1:]])


def rocr() -> None:
    _become("rocr")


def kfdsim() -> None:
    _become("kfdsim")
