"""The torch modules: the guided network, the survey's families, and export."""
