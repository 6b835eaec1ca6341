"""A kernel that the warm-up misses would stall a driving robot's depth while it compiles."""

import subprocess
import sys

SCRIPT = """
import gc, sys
from numba.core.dispatcher import Dispatcher
from dc_ros.recordings.recording import open_recording
from dc_ros.recordings.replay import Replay
from dc_ros.stream.outputs import OUTPUTS
from dc_ros.stream.settings import Settings
from dc_ros.stream.warm_up import warm_up

def compiled():
    kernels = [each for each in gc.get_objects() if isinstance(each, Dispatcher) and each.targetoptions.get("nogil")]
    return {(each.__name__, str(types)) for each in kernels for types in each.signatures}

replay = Replay(open_recording(sys.argv[1]), Settings())
warm_up(replay.pipeline)
before = compiled()
for result in replay.results():
    for output in OUTPUTS.values():
        output.make(result)
print(len(before), sorted(compiled() - before))
"""


def test_a_drive_needs_no_kernel_that_the_warm_up_has_not_run(street, tmp_path):
    """In a process of its own, since other tests have run them all."""
    command = [sys.executable, "-c", SCRIPT, street.save(tmp_path / "bag")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=True)
    count, missed = done.stdout.strip().split(" ", 1)
    assert int(count) > 20 and missed == "[]"
