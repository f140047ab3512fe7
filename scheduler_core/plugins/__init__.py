"""The rules, one to a file and named as in kube-scheduler. Each judges all nodes at once, with NumPy."""
