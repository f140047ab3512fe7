"""Who may come in and what they may do: logins, roles, namespaces, single sign-on, and the log of all these."""
