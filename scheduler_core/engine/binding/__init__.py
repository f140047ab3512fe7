"""The binding cycle: from a chosen node to a bound pod."""
