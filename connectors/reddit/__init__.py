"""Reddit's comments and submissions."""
