"""`berth explain`. It needs no database, and so imports nothing of Django."""
