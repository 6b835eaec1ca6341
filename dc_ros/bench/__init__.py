"""Time, memory, and driving in a closed loop."""
