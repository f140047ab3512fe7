"""The rules, one to a file and named as in kube-scheduler. Python loops over rules, and NumPy over nodes."""
