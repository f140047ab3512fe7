"""The watch cache, laid out so that a rule can judge every node at once."""
