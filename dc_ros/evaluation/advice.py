"""What another recording should do differently, judging by how this one was driven."""

import numpy as np

from dc_ros.calibration.footage import Path

ENOUGH_S, ENOUGH_TURN = 9.5, np.radians(15)  # of 10 s recorded, the first and last sweep's halves are not tracked
MOVING = 0.05  # m/s, or rad/s
SCENE = "past textured things, 2 to 20 m away, that stand still"


def how_to_drive(path: Path | None) -> str:
    seconds, twists = np.zeros(0), np.zeros((0, 6))
    if path is not None and path.known.any():
        seconds = np.diff(path.times_s)[path.known]
        twists = path.twists((path.times_s[1:] + path.times_s[:-1])[path.known] / 2)
    speeds = np.linalg.norm(twists[:, :3], axis=1)
    moving = np.maximum(speeds, np.linalg.norm(twists[:, 3:], axis=1)) > MOVING
    moving_s = seconds[moving].sum()
    if moving_s < 1:
        return f"Record 10 s or more while driving {SCENE}. Turn both ways, and change speed"
    # About the axis that it turns about most, whichever way the LiDAR is mounted.
    turns = twists[:, 3:] @ np.linalg.svd(twists[:, 3:], full_matrices=False)[2][0] * seconds
    slow, fast = np.percentile(speeds[moving], [10, 90])
    lacking = {
        "keep moving for 10 s or more": moving_s < ENOUGH_S,
        "turn both ways": min(turns.clip(min=0).sum(), -turns.clip(max=0).sum()) < ENOUGH_TURN,
        "change speed": slow > 0.7 * fast,
    }
    moved = f"The rig was followed through {moving_s:.0f} s of motion"
    if wanted := [text for text, lacks in lacking.items() if lacks]:
        return f"{moved}. Record again {SCENE}, and this time {', '.join(wanted)}"
    return (
        f"{moved}, with turns and changes of speed, which is enough. Try another place, {SCENE}, "
        "and that camera and LiDAR both see"
    )
