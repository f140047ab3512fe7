"""Who may come in and what they may do: logins, roles, single sign-on, and the log of all three."""
