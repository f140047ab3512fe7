"""Placing a gang: all of its minimum at once, or none of it."""
