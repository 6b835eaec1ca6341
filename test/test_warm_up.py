"""A kernel that the warm-up misses would stall a driving robot's depth while it compiles."""

import subprocess
import sys

from halls import room, rover, scanned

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

replays = [Replay(open_recording(path), Settings()) for path in sys.argv[1:]]
warm_up(replays[0].pipeline)
before = compiled()
for result in (result for replay in replays for result in replay.results()):
    for output in OUTPUTS.values():
        output.make(result)
print(len(before), sorted(compiled() - before))
"""


def test_a_drive_needs_no_kernel_that_the_warm_up_has_not_run(street, tmp_path):
    """In a process of its own, since other tests have run them all."""
    planar = scanned(rover(room(), speed=0.5, frames=4))
    command = [sys.executable, "-c", SCRIPT, street.save(tmp_path / "bag"), planar.save(tmp_path / "planar")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=True)
    count, missed = done.stdout.strip().split(" ", 1)
    assert int(count) > 20 and missed == "[]"
