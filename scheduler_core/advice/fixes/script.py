"""The shell text of a fix: checks, then dry runs, then changes, each run only if all before it succeeded.

Steps are joined with `&&`, because a shell ignores `set -e` in some contexts and `exit` would close a terminal.
There are no comments, which an interactive zsh would try to run. Names come from users, so all are quoted.
"""

import json
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

_STOP = """stop() { printf 'Stopped: %s\\n' "$1" >&2; false; }"""


@dataclass(frozen=True)
class Variable:
    """A shell variable. In a JSON document it stands for a value that is known only when the script runs."""

    name: str

    def __str__(self) -> str:
        return f'"${self.name}"'


class ListItems(Variable):
    """A variable that holds the first items of a JSON list, each followed by a comma."""


class Script:
    """`cluster_flags` name the cluster to kubectl. They are on every call, so that a line copied alone is aimed too."""

    def __init__(self, cluster_flags: tuple[str, ...]) -> None:
        self._cluster_flags = cluster_flags
        self.checks: list[str] = []  # These write nothing to the cluster.
        self.changes: list[str] = []
        self._dry_runs_of_changes: list[str] = []
        self._variables: set[str] = set()
        self._may_stop = False

    def kubectl(self, verb: str, *operands: str, **flags: str | Variable | bool) -> str:
        """`verb` is shell text. Operands and flags are quoted, and a flag that is empty or false is left out."""
        options = [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={_word(value)}")
            for name, value in flags.items()
            if value
        ]
        options += map(shlex.quote, self._cluster_flags)
        quoted = list(map(shlex.quote, operands))
        looks_like_a_flag = any(operand.startswith("-") for operand in operands)
        return " ".join(["kubectl", verb, *([*options, "--", *quoted] if looks_like_a_flag else [*quoted, *options])])

    def change(self, verb: str, *operands: str) -> None:
        """Adds a kubectl call that can be undone. It gets a dry run unless it is the script's only step."""
        self._dry_runs_of_changes.append(self.kubectl(verb, *operands, dry_run="server"))
        self.changes.append(self.kubectl(verb, *operands))

    def assign(self, name: str, shell_word: str) -> Variable:
        """Adds a check that sets a new variable."""
        while name in self._variables:
            name += "_"
        self._variables.add(name)
        self.checks.append(f"{name}={shell_word}")
        return Variable(name)

    def require(self, test: str, otherwise: str) -> None:
        """Adds a check that ends the script with the message `otherwise`, unless the shell command `test` succeeds."""
        self.checks.append(f"{{ {test} ||\n  {self.stop(otherwise)}; }}")

    def stop(self, message: str) -> str:
        self._may_stop = True
        return f"stop {shlex.quote(message)}"

    def __str__(self) -> str:
        if not self.checks and len(self.changes) < 2:
            return "".join(self.changes)
        steps = " &&\n".join([*self.checks, *self._dry_runs_of_changes, *self.changes])
        # The subshell keeps the variables, the function and the umask out of the user's shell.
        return "\n".join(["(", *([_STOP] if self._may_stop else []), steps, ")"])


def _word(value: object) -> str:
    return str(value) if isinstance(value, Variable) else shlex.quote(str(value))


def pipeline(*commands: str) -> str:
    return " |\n  ".join(commands)


def compact_json(document: Any) -> str:
    return "".join(map(str, _json_pieces(document)))


def json_word(document: Any) -> str:
    """The document as one shell word, in which only its `Variable`s expand."""
    runs = groupby(_json_pieces(document), key=lambda piece: isinstance(piece, Variable))
    return "".join((str if expands else shlex.quote)("".join(map(str, run))) for expands, run in runs)


def _json_pieces(value: Any) -> Iterator[str | Variable]:
    if isinstance(value, Variable):
        yield value
    elif isinstance(value, dict):
        yield "{"
        for index, (key, item) in enumerate(value.items()):
            yield f"{',' if index else ''}{json.dumps(key)}:"
            yield from _json_pieces(item)
        yield "}"
    elif isinstance(value, list):
        yield "["
        for index, item in enumerate(value):
            if index and not isinstance(value[index - 1], ListItems):
                yield ","
            yield from _json_pieces(item)
        yield "]"
    else:
        yield json.dumps(value)
