"""Turns each format of file into rows of named cells."""
