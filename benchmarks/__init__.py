"""Speed and memory against their targets. Run `python -m benchmarks`."""
