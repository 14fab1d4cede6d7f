"""Find harassment in comment threads, at the scale of all of Reddit."""

__version__ = "0.3.0"
