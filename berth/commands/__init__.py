"""One module a command. Each has `main(argv) -> int`, and is imported only when it is run."""
