"""The one answer to "why?", with its wording. The terminal, the pages and the API only render it."""
