"""The parts of the policy form. Each adds its fields to the form, and writes those that were edited to a document."""

import copy
import inspect
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
from django import forms

from dashboard.admin.policy import edits
from dashboard.admin.policy.derive import Setting, settings_of
from dashboard.admin.policy.fields import edited
from scheduler_core.framework.hooks import Filter, Plugin, Score
from scheduler_core.models.policy import Document
from scheduler_core.plugins.devices.dynamic_resources import DynamicResources
from scheduler_core.plugins.registry import PLUGINS, STOCK, installed_names, plugin_named
from scheduler_core.plugins.stages import DefaultBinder, PrioritySort
from scheduler_core.plugins.unsupported_fields import UnsupportedFields
from scheduler_core.policy.enablement import Weights

# No profile can do without these, so there is nothing to choose.
ALWAYS_ON = (PrioritySort, DefaultBinder, DynamicResources, UnsupportedFields)


def add_field(form: forms.Form, name: str, field: forms.Field, initial: Any) -> forms.BoundField:
    form.fields[name], form.initial[name] = field, initial
    return form[name]


def value(field: forms.BoundField) -> Any:
    return field.form.cleaned_data[field.name]


def was_edited(field: forms.BoundField) -> bool:
    return field.name not in field.form.cleaned_data or edited(field.field, field.initial, value(field))


class SettingFields:
    """Fields that each stand for one value in a mapping."""

    def __init__(self, form: forms.Form, prefix: str, settings: Iterable[Setting], values: Document) -> None:
        self._fields = {
            keys: add_field(form, "-".join((prefix, *keys)), field, edits.read(values, keys))
            for keys, field in settings
        }

    def __iter__(self) -> Iterator[forms.BoundField]:
        return iter(self._fields.values())

    def __len__(self) -> int:
        return len(self._fields)

    @property
    def in_use(self) -> bool:
        return any(field.errors or field.value() not in field.field.empty_values for field in self)

    def write(self, values: Document) -> None:
        for keys, field in self._fields.items():
            if was_edited(field):
                edits.write(values, keys, value(field))

    def paths(self, above: str) -> dict[str, forms.BoundField]:
        return {above + ".".join(keys): field for keys, field in self._fields.items()}


class Switch(NamedTuple):
    role: str
    points: tuple[str, ...]
    field: forms.BoundField


class PluginRow:
    def __init__(
        self, form: forms.Form, prefix: str, plugin: type[Plugin], profile: Document, enabled: dict[str, Weights]
    ) -> None:
        self.plugin, self.name = plugin, plugin.name
        self.help = " ".join(inspect.cleandoc(plugin.__doc__ or "").split("\n\n")[0].replace("`", "").split())
        prefix = f"{prefix}-{self.name}"
        roles = {role: kind.points for role, kind in (("filter", Filter), ("score", Score)) if issubclass(plugin, kind)}
        if plugin.is_shared:  # It runs at all of its points or at none.
            roles = {}
        self.switches = []
        for role, points in (roles or {"on": plugin.points}).items():
            box = forms.BooleanField(required=False, label=role.title())
            box.widget.attrs["aria-label"] = f"{self.name} {role}"
            is_on = self.name in enabled[role if roles else points[0]]
            self.switches.append(Switch(role, points, add_field(form, f"{prefix}-{role}", box, is_on)))
        self.weight = None
        if "score" in roles:
            number = forms.IntegerField(required=False, min_value=1, max_value=1_000_000)
            number.widget.attrs |= {"aria-label": f"{self.name} weight", "placeholder": self._default_weight}
            self.weight = add_field(form, f"{prefix}-weight", number, enabled["score"].get(self.name))
        self.args = SettingFields(form, f"{prefix}-args", settings_of(plugin.Args), edits.arguments(profile, self.name))

    @property
    def unfolded(self) -> bool:
        """Whether its settings are shown at first: if any is set, or if it is one of Berth's own and is on."""
        return self.args.in_use or (self.name not in STOCK and any(switch.field.value() for switch in self.switches))

    @property
    def _default_weight(self) -> int:
        return STOCK.get(self.name) or 1

    def write(self, profile: Document) -> None:
        flipped = [switch for switch in self.switches if was_edited(switch.field)]
        on = {point for switch in flipped if value(switch.field) for point in switch.points}
        if flipped:
            edits.switch(profile, self.name, on, {point for switch in flipped for point in switch.points} - on)
        if self.weight is not None and ("score" in on or was_edited(self.weight)) and value(self.switches[-1].field):
            edits.set_weight(profile, self.name, value(self.weight) or self._default_weight)
        if on or any(map(was_edited, self.args)):
            args = edits.arguments(profile, self.name)
            self.args.write(args)
            # An empty entry makes the error name the argument that is missing.
            lacking = any(value(switch.field) for switch in self.switches) and any(
                member.required for member in msgspec.structs.fields(self.plugin.Args)
            )
            edits.set_arguments(profile, self.name, args if args or lacking else None)


class ProfileSection:
    """One profile's fields. The `spare` one is "Add a profile", which joins the policy only if it is given a name."""

    def __init__(self, form: forms.Form, prefix: str, profile: Document, name: str, spare: bool = False) -> None:
        self._profile, self.spare = profile, spare
        help_text = "Pods choose this profile with spec.schedulerName."
        text = forms.CharField(label="Scheduler name", required=not spare, help_text=help_text)
        self.name = add_field(form, f"{prefix}-name", text, name)
        box = forms.BooleanField(label="Remove this profile", required=False)
        self.remove = add_field(form, f"{prefix}-remove", box, False)
        enabled = edits.enabled(profile)
        plugins = (*PLUGINS.values(), *map(plugin_named, installed_names()))
        self.plugins = [PluginRow(form, prefix, each, profile, enabled) for each in plugins if each not in ALWAYS_ON]

    @property
    def groups(self) -> dict[str, list[PluginRow]]:
        own, stock = "Berth's plugins", "kube-scheduler's plugins"
        groups: dict[str, list[PluginRow]] = {own: [], stock: []}
        for row in self.plugins:
            heading = f"From {row.plugin.package}" if row.plugin.package else stock if row.name in STOCK else own
            groups.setdefault(heading, []).append(row)
        return groups

    def plugin_fields(self) -> Iterator[forms.BoundField]:
        for row in self.plugins:
            yield from (switch.field for switch in row.switches)
            if row.weight is not None:
                yield row.weight
            yield from row.args

    def written(self, among_others: bool) -> Document:
        profile = copy.deepcopy(self._profile)
        if was_edited(self.name) or among_others:  # Only a lone profile may go without a name.
            profile["schedulerName"] = value(self.name)
        for row in self.plugins:
            row.write(profile)
        return profile

    def paths(self, written: Document, above: str) -> dict[str, forms.BoundField]:
        found = {f"{above}schedulerName": self.name}
        rows = {row.name: row for row in self.plugins}
        for index, entry in enumerate(written.get("pluginConfig") or []):
            if row := rows.get(entry["name"]):
                found |= row.args.paths(f"{above}pluginConfig[{index}].args.")
        return found
