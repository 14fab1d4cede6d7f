"""Not installed: corpus readers, the training of the bundled models, and benchmarks."""
