"""The what-if form. Every part is optional, and those that are filled in happen together."""

from typing import Any

from django import forms

from scheduler_core.advice.what_if.scenario import LARGEST_MANIFEST, MOST_NEW_NODES, MOST_NEW_PODS, Scenario
from scheduler_core.errors import BadInput
from scheduler_core.spelling import NAMESPACE_NAME

LONGEST_NAME = 600
LONGEST_LIST = 100_000


def _name(label: str, suggestions: str, hint: str, longest: int = LONGEST_NAME) -> forms.CharField:
    widget = forms.TextInput({"list": suggestions, "placeholder": hint, "autocapitalize": "off", "autocomplete": "off"})
    return forms.CharField(label=label, required=False, max_length=longest, widget=widget)


class WhatIfForm(forms.Form):
    drain = _name("Drain nodes", "node-names", "node-1, node-2", LONGEST_LIST)
    lose = _name("Lose a zone", "zone-names", "a zone, or KEY=VALUE")
    add = _name("Add nodes like", "node-names", "a node")
    count = forms.IntegerField(label="How many", required=False, min_value=1, max_value=MOST_NEW_NODES)
    scale = _name("Scale a workload", "workload-names", "namespace/name")
    replicas = forms.IntegerField(label="To replicas", required=False, min_value=0, max_value=MOST_NEW_PODS)
    upgrade = _name("Upgrade nodes, one at a time", "pool-selectors", "a label selector, such as pool=web")
    surge = forms.IntegerField(label="With a surge of", required=False, min_value=0, max_value=MOST_NEW_NODES)
    rebalance = forms.BooleanField(label="Rebalance: find moves that restore spreads or let pods in", required=False)
    namespace = _name("Namespace, for objects that name none", "namespace-names", "default")
    fit = _name("Count how many more fit, of", "workload-names", "a workload or a pod: namespace/name")
    manifest = forms.CharField(
        label="Apply a manifest",
        required=False,
        strip=False,  # YAML that is indented as a whole would lose its shape.
        max_length=LARGEST_MANIFEST,
        widget=forms.Textarea(
            {
                "rows": 5,
                "spellcheck": "false",
                "placeholder": "YAML or JSON. It is not stored.",
            }
        ),
    )

    def clean_manifest(self) -> str:
        manifest: str = self.cleaned_data["manifest"]
        return manifest if manifest.strip() else ""

    def clean_namespace(self) -> str:
        namespace: str = self.cleaned_data["namespace"]
        if namespace and not NAMESPACE_NAME.fullmatch(namespace):
            raise forms.ValidationError("That is not the name of a namespace.")
        return namespace

    def clean(self) -> dict[str, Any]:
        given = self.cleaned_data
        if self.errors:
            return given
        if given["count"] and not given["add"]:
            self.add_error("add", "Name the node to copy.")
        elif given["scale"] and given["replicas"] is None:
            self.add_error("replicas", "Say how many replicas.")
        elif given["replicas"] is not None and not given["scale"]:
            self.add_error("scale", "Name the workload.")
        else:
            try:
                self.scenario.check(has_manifest=bool(given["manifest"]))
            except BadInput as error:
                self.add_error(None, str(error))
        return given

    @property
    def scenario(self) -> Scenario:
        given = self.cleaned_data
        return Scenario(
            drain=tuple(given["drain"].replace(",", " ").split()),
            lose=tuple(filter(None, map(str.strip, given["lose"].split(",")))),
            add=((given["add"], given["count"] or 1),) if given["add"] else (),
            scale=((given["scale"], given["replicas"]),) if given["scale"] else (),
            fit=given["fit"],
            upgrade=given["upgrade"],
            surge=given["surge"] or 0,
            rebalance=given["rebalance"],
        )
