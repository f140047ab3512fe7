from scheduler_core.errors import BadInput


class PolicyError(BadInput):
    """`path` names the field at fault, as in `profiles[0].pluginConfig[1].args.label`."""

    def __init__(self, path: str, problem: str, source: str = "") -> None:
        super().__init__(": ".join(filter(None, (source, path, problem))))
        self.path = path
        self.problem = problem
