"""Views of the world for navigation: the marks, the scans and the grid."""
