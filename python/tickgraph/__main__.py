"""The `tickgraph` command, which is the same code as the Rust binary."""

import signal
import sys

from tickgraph import _native
from tickgraph._process import name_worker_command


def main() -> int:
    # Python's handler only sets a flag, which nothing would look at until the command had ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    name_worker_command()
    return _native.command_line(["tickgraph", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
