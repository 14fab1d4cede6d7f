"""Finds, decompresses and decodes input files, whatever source they come from."""
