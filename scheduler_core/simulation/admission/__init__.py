"""What the API server fills into an object, and what makes it refuse one."""
