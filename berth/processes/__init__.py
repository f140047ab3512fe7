"""Starting the two long-running processes, the web server and the worker."""
