"""Kernels that build and search the Delaunay triangulation of a `Tin`."""
