"""What the pages and the API both ask of the database."""
