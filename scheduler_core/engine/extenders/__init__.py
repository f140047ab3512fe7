"""Scheduling with extenders. Nothing here is imported until a policy has one."""
