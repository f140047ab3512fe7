"""The ways in which one document reaches Berth. Dumps and policy files are each tested in all of them."""

import json

import yaml


def as_json(document):
    return json.dumps(document, indent=4, ensure_ascii=False) + "\n"


def as_yaml(document):
    return yaml.dump(json.loads(json.dumps(document)), Dumper=yaml.CSafeDumper, allow_unicode=True)


_SAVED = {
    "plain": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "byte-order-mark": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "blank-lines": lambda text: f"\n\n{text}\n\n".encode(),
    "no-last-newline": lambda text: text.rstrip().encode(),
}

FORMS = {
    f"{syntax}-{name}": lambda document, write=write, save=save: save(write(document))
    for syntax, write in (("json", as_json), ("yaml", as_yaml))
    for name, save in _SAVED.items()
} | {
    "json-on-one-line": lambda document: json.dumps(document).encode(),
    "yaml-flow": lambda document: yaml.safe_dump(document, default_flow_style=True).encode(),
    "yaml-among-empty-documents": lambda document: (
        f"# Généré\n---\n---\n# Source: empty.yaml\n---\n{as_yaml(document)}...\n---\n".encode()
    ),
}
