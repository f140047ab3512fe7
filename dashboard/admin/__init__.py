"""The Django admin: policy revisions, the pause, users and the audit log."""
