"""The pods that wait, and the changes that wake them."""
