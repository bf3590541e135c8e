"""OpenCL C 1.2 sources."""
