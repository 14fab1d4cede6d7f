"""Turns text into tokens."""
