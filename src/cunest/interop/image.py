"""Stored pickles name `load` by this module's path, so both are part of the format."""

from cunest.nest import load

__all__ = ["load"]
