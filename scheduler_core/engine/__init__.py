"""The scheduling loop and its parts.

It is given its clock and its API, so it runs alike live, in the sandbox and in tests.
"""
