"""How much input is too much. Each limit is well above the dump of a cluster with 5,000 nodes and 150,000 pods."""

MAX_BYTES = 4 << 30
MAX_DEPTH = 100
MAX_REPLICAS = 150_000  # Made from templates.
MAX_ALIAS_GROWTH = 100  # What a file's YAML aliases may repeat, as a multiple of its size.

TOO_LARGE = f"the input is larger than the limit of {MAX_BYTES >> 30} GiB"
TOO_DEEP = f"values are nested deeper than the limit of {MAX_DEPTH} levels"
TOO_MANY_ALIASES = f"aliases repeat more than the limit of {MAX_ALIAS_GROWTH} times the file's size"
OUT_OF_MEMORY = "the input is too large for the memory that this process may use"
