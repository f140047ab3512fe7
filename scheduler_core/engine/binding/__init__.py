"""Carrying out a plan: reserving and binding its pods, and evicting its victims."""
