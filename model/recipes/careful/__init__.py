"""The more accurate recipe: a small transformer on top of `fast`."""
