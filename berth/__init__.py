"""The `berth` command: a file or folder for each subcommand, their text output, and the launcher."""
