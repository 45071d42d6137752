"""A real Hadoop cluster on this machine, to try and test jobs on, with nodes that can be slowed."""

from yarn_grass.sandbox.sandbox import Sandbox

__all__ = ["Sandbox"]
