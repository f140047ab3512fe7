"""From the engine's reports to the database: `Encoder` makes a `Batch` of rows, and `store` writes it."""
