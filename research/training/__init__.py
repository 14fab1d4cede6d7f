"""Rebuilds the bundled models."""
