"""`berth simulate`. Like `berth explain`, it needs no database and imports nothing of Django."""
