"""Helpers that the tests share: sample data, stand-in servers and plain reference code."""
