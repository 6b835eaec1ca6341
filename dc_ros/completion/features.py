"""The network's input: which channel holds what. docs/model.md has the same table in words."""

# The candidates: depths that a cell may take, each as log(candidate / reference).
QUADRANTS = 0  # 4: the nearest return up-left, up-right, down-left and down-right
FROM_ABOVE = 4  # the surface of the nearest return above, continued by its slope
FROM_BELOW = 5  # the same from below
NEAR = 6  # the nearest of those four returns and their neighbours
FAR = 7  # the farthest of them
WIDE = 8  # the nearest, one step of neighbours further out
CANDIDATES = 9

# What helps to choose among them.
DISTANCES = 9  # 4: how far off the returns above, below, left and right lie; 0 to 2
HIT = 13  # 1 where the cell holds a return, else 0
ELEVATION = 14  # twice the tangent of the angle below the optical axis
RGB = 15  # 3: the square root of the cell's colour; -1 to 1
COLOUR_GAPS = 18  # 6: how that colour differs from the one at each quadrant's return, at NEAR's and at FAR's; 0 to 2
SINGLE = 24  # so many come from a single frame

# What a history adds. Each is 0 where there is none.
NEWEST = 24  # log(the reference of the newest sweep alone / the reference)
LEEWAY = 25  # how loosely that sweep bounds the past returns here; 0.25 to 1.5, and 1.9 where it does not reach
AGE = 26  # 0.5 + seconds, where the cell holds a past return
COSTS = (
    27  # 4: log(the previous image's error when warped by each of COMPARED / its error when warped by the reference)
)
MISMATCH = 31  # log(the latter error / the image's texture)
FEATURES = 32
COMPARED = (FROM_ABOVE, FROM_BELOW, NEAR, FAR)

# int8 reads a feature as the byte ZERO + feature / STEP, so features should lie within -2 to 2. The blend gets the
# candidates as floats.
STEP, ZERO = 1 / 64, 128
