"""Timings of the simulator. Run each module with ``python -m benchmarks.<name>``."""
