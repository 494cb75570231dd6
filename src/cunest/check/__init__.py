"""`cunest check`: builds a CUDA program for the CPU, runs it, and explains its memory faults."""
