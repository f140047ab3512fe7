"""The CEL runtime, with the functions that Kubernetes adds to it. It is imported when the first selector is compiled.

The runtime has no opaque types, so a quantity or a version is bytes: a tag and then a canonical text, which makes `==`
compare values.
"""

import re
from collections.abc import Callable
from itertools import pairwise, product
from typing import Any

import re2
from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

from scheduler_core.objects.quantity import NANOS, Quantity, parse_nanos

MOST_CALLS = 500  # Of these functions, in one evaluation.
LONGEST_RESULT = 4096  # Characters or items.

_NUMBER = r"0|[1-9][0-9]{0,18}"
_LABEL = rf"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_VERSION = re.compile(rf"((?:(?:{_NUMBER})\.){{2}}(?:{_NUMBER})(?:-{_LABEL}(?:\.{_LABEL})*)?)(?:\+[0-9A-Za-z.-]+)?")


def quantity(text: Quantity) -> bytes:
    return b"q%d" % parse_nanos(text)


def semver(text: str, normalize: bool = False) -> bytes:
    if normalize:
        parts = [re.sub(r"^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
        text = ".".join([*parts, "0", "0"][:3])
    if len(text) > 256 or not (match := _VERSION.fullmatch(text)):
        raise ValueError(f"{text[:64]!r} is not a semantic version")
    return b"v" + match[1].encode()


def _nanos(value: bytes | int) -> int:
    if isinstance(value, int):
        return value * NANOS
    if not value.startswith(b"q"):
        raise ValueError("a quantity is needed")
    return int(value[1:])


def _precedence(version: bytes) -> tuple[Any, ...]:
    """Major, minor and patch, and then what ranks a pre-release below its release."""
    if not version.startswith(b"v"):
        raise ValueError("a version is needed")
    release, _, labels = version[1:].decode().partition("-")
    ranks = [(0, int(label), "") if label.isdigit() else (1, 0, label) for label in labels.split(".")]
    return *map(int, release.split(".")), not labels, ranks


def _compare(left: bytes, right: bytes) -> int:
    rank: Callable[[bytes], Any] = _nanos if left.startswith(b"q") else _precedence
    return int(rank(left) > rank(right)) - int(rank(left) < rank(right))


def _is_integer(value: bytes) -> bool:
    return _nanos(value) % NANOS == 0 and abs(_nanos(value)) < NANOS << 63


def _as_integer(value: bytes) -> int:
    if not _is_integer(value):
        raise ValueError("the quantity is not an integer")
    return _nanos(value) // NANOS


def _succeeds(parse: Callable[..., bytes]) -> Callable[..., bool]:
    def attempt(*arguments: Any) -> bool:
        try:
            return bool(parse(*arguments))
        except ValueError:
            return False

    return attempt


def _check_size(size: int) -> int:
    if size > LONGEST_RESULT:
        raise ValueError(f"it is too costly: a value would be longer than {LONGEST_RESULT}")
    return size


def _find_all(text: str, pattern: str, limit: int = -1) -> list[str]:
    _check_size(len(text))
    options = re2.Options()
    options.log_errors = False
    found = [match.group() for match in re2.compile(pattern, options).finditer(text)]
    return found if limit < 0 else found[:limit]


def _replace(text: str, old: str, new: str, limit: int = -1) -> str:
    _check_size(len(text) + text.count(old) * len(new))
    return text.replace(old, new, limit)


def _join(texts: list[str], separator: str = "") -> str:
    _check_size(sum(map(len, texts)) + len(texts) * len(separator))
    return separator.join(texts)


def _index_of(within: str | list[Any], item: Any, start: int = 0) -> int:
    if isinstance(within, str):
        return within.find(item, start)
    return within.index(item) if item in within else -1


def _last_index_of(within: str | list[Any], item: Any, end: int | None = None) -> int:
    if isinstance(within, str):
        return within.rfind(item, 0, None if end is None else end + len(item))
    return len(within) - 1 - within[::-1].index(item) if item in within else -1


def _contains(whole: list[Any], part: list[Any]) -> bool:
    _check_size(len(whole) * len(part))
    return all(item in whole for item in part)


# A leading dot marks a method, whose receiver is the first parameter. The runtime lets none of its own functions be
# extended or bounded, so those that need it end in an underscore here, and `selectors.py` renames calls to them.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "quantity STRING -> BYTES": quantity,
    "isQuantity STRING -> BOOL": _succeeds(quantity),
    "sign BYTES -> INT": lambda value: _compare(value, b"q0"),
    ".sign BYTES -> INT": lambda value: _compare(value, b"q0"),
    ".isInteger BYTES -> BOOL": _is_integer,
    ".asInteger BYTES -> INT": _as_integer,
    ".asApproximateFloat BYTES -> DOUBLE": lambda value: _nanos(value) / NANOS,
    ".add BYTES BYTES|INT -> BYTES": lambda left, right: b"q%d" % (_nanos(left) + _nanos(right)),
    ".sub BYTES BYTES|INT -> BYTES": lambda left, right: b"q%d" % (_nanos(left) - _nanos(right)),
    "semver STRING -> BYTES": semver,
    "semver STRING BOOL -> BYTES": semver,
    "isSemver STRING -> BOOL": _succeeds(semver),
    "isSemver STRING BOOL -> BOOL": _succeeds(semver),
    ".major BYTES -> INT": lambda version: _precedence(version)[0],
    ".minor BYTES -> INT": lambda version: _precedence(version)[1],
    ".patch BYTES -> INT": lambda version: _precedence(version)[2],
    ".compareTo BYTES BYTES -> INT": _compare,
    ".isGreaterThan BYTES BYTES -> BOOL": lambda left, right: _compare(left, right) > 0,
    ".isLessThan BYTES BYTES -> BOOL": lambda left, right: _compare(left, right) < 0,
    "sets.contains LIST LIST -> BOOL": _contains,
    "sets.equivalent LIST LIST -> BOOL": lambda left, right: _contains(left, right) and _contains(right, left),
    "sets.intersects LIST LIST -> BOOL": lambda left, right: any(_contains(left, [item]) for item in right),
    ".includes LIST BOOL|BYTES|INT|STRING -> BOOL": lambda items, item: _contains(items, [item]),
    ".includes BOOL|BYTES|INT|STRING BOOL|BYTES|INT|STRING -> BOOL": lambda value, item: value == item,
    ".isSorted LIST -> BOOL": lambda items: all(left <= right for left, right in pairwise(items)),
    ".sum LIST -> DYN": sum,
    ".min LIST -> DYN": min,
    ".max LIST -> DYN": max,
    ".find STRING STRING -> STRING": lambda text, pattern: "".join(_find_all(text, pattern, 1)),
    ".findAll STRING STRING -> LIST": _find_all,
    ".findAll STRING STRING INT -> LIST": _find_all,
    ".indexOf_ LIST BOOL|BYTES|DOUBLE|INT|STRING -> INT": _index_of,
    ".indexOf_ STRING STRING -> INT": _index_of,
    ".indexOf_ STRING STRING INT -> INT": _index_of,
    ".lastIndexOf_ LIST BOOL|BYTES|DOUBLE|INT|STRING -> INT": _last_index_of,
    ".lastIndexOf_ STRING STRING -> INT": _last_index_of,
    ".lastIndexOf_ STRING STRING INT -> INT": _last_index_of,
    ".replace_ STRING STRING STRING -> STRING": _replace,
    ".replace_ STRING STRING STRING INT -> STRING": _replace,
    ".join_ LIST -> STRING": _join,
    ".join_ LIST STRING -> STRING": _join,
    "lists.range_ INT -> LIST": lambda size: list(range(_check_size(size))),
}


class CelRuntime:
    """For one thread, since it counts the calls of the evaluation that is under way."""

    def __init__(self) -> None:
        self.calls = 0
        overloads: dict[str, list[cel.Overload]] = {}
        for signature, function in _FUNCTIONS.items():
            name, *parameters, _, result = signature.split()
            returns, counted = getattr(cel.Type, result), self._counted(function)
            for chosen in product(*(parameter.split("|") for parameter in parameters)):
                types = [getattr(cel.Type, each) for each in chosen]
                overload = cel.Overload(" ".join((name, *chosen)), returns, types, name.startswith("."), counted)
                overloads.setdefault(name.lstrip("."), []).append(overload)
        self._environment = cel.NewEnv(
            variables=dict.fromkeys(("device", "device_"), cel.Type.Map(cel.Type.STRING, cel.Type.DYN)),
            extensions=[
                ext_bindings.ExtBindings(),
                ext_lists.ExtLists(),
                ext_optional.ExtOptional(),
                ext_strings.ExtStrings(),
            ],
            functions=[cel.FunctionDecl(name, each) for name, each in overloads.items()],
        )

    def _counted(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            self.calls += 1
            if self.calls > MOST_CALLS:
                raise ValueError(f"it is too costly: it makes more than {MOST_CALLS} calls")
            return function(*arguments)

        return call

    def compile(self, expression: str) -> cel.Expression | str:
        """The program, or why there is none."""
        try:
            return self._environment.compile(expression)
        except (RuntimeError, TypeError) as error:
            return f"it does not compile: {_first_line(error)}"

    def evaluate(self, program: cel.Expression, variables: dict[str, Any]) -> bool | str:
        """The result, or why there is none."""
        self.calls = 0
        try:
            result = program.eval(data=variables)
        except RuntimeError as error:
            return "it is too costly: it loops too long" if "Iteration budget" in str(error) else _first_line(error)
        if result.type() == cel.Type.BOOL:
            return bool(result.value())
        # The runtime returns an error as a value, which Python would take to be true.
        return _first_line(result.value()) if result.type() == cel.Type.ERROR else "its result is not true or false"


def _first_line(error: object) -> str:
    line = str(error).partition("\n")[0]
    return re.sub(r"^([A-Z_]+: )+(<input>:[-0-9:]+ )?| \(in container ''\)| \[[A-Z_]+\]$", "", line)[:200]
