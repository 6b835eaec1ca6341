"""The model of the world that the sensors add evidence to."""
