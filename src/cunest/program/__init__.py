"""Builds whole C++ programs, for a GPU or for the CPU."""
