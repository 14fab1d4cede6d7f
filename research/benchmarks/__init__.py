"""Measures accuracy and speed. Run each as `python -m research.benchmarks.NAME`."""
