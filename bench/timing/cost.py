"""Usage: cost.py PROGRAM ARGUMENT... Prints its [seconds, peak MiB], and ends with its status.

Linux starts a child's peak at its parent's, so the parent must be as small as this one.
"""

import os
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    to_stderr = [(os.POSIX_SPAWN_DUP2, 2, 1)]
    child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=to_stderr)
    _, status, usage = os.wait4(child, 0)
    print([time.perf_counter() - start, usage.ru_maxrss / 1024])
    sys.exit(os.waitstatus_to_exitcode(status))
