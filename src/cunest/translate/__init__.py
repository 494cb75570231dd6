"""From Python functions to C++. docs/architecture.md describes the three steps."""
