"""The policy as one form. It writes only what was edited, so it loses nothing that it has no field for."""

import copy
from collections.abc import Iterator

from django import forms
from django.http import QueryDict

from dashboard.admin.policy.drafts import DraftForm
from dashboard.admin.policy.general import BACKOFF, CLIENT, ELECTION, general_settings
from dashboard.admin.policy.review import check_runnable
from dashboard.admin.policy.sections import ProfileSection, SettingFields, value, was_edited
from scheduler_core.models.policy import Document
from scheduler_core.policy.loading import PolicyError, parse_policy

SPARE = "new"


class PolicyForm(DraftForm):
    # Set by admin.js, which copies each edit of the first profile to the new one as it is typed.
    edits_copied = forms.BooleanField(widget=forms.HiddenInput, required=False)

    def __init__(self, base: Document, data: QueryDict | None = None) -> None:
        super().__init__(data)
        self._base, self._configs = base, base.get("profiles") or [{}]
        self.profiles = [
            ProfileSection(self, f"p{index}", config, name)
            for index, (config, name) in enumerate(zip(self._configs, parse_policy(base).profiles, strict=True))
        ]
        self.spare = ProfileSection(self, SPARE, self._configs[0], "", spare=True)
        self.backoff, self.client, self.election = (
            SettingFields(self, "all", general_settings(described), base) for described in (BACKOFF, CLIENT, ELECTION)
        )

    @property
    def spare_in_use(self) -> bool:
        if not self.is_bound:
            return False
        differs = any(was_edited(spare) and spare.data != first.data for first, spare in self._paired_fields())
        return differs or was_edited(self.spare.name)

    def clean(self) -> None:
        kept = [section for section in self.profiles if not value(section.remove)]
        if self.spare_in_use:
            kept.append(self.spare)
            if not self.cleaned_data["edits_copied"]:
                self._copy_edits()
            if self.cleaned_data.get(self.spare.name.name) == "":
                self.add_error(self.spare.name.name, "Give the new profile a name.")
        else:
            for _, spare in self._paired_fields():
                self.errors.pop(spare.name, None)  # A copy of an error in the first profile.
        if not kept:
            self.add_error(self.profiles[0].remove.name, "A policy needs a profile. Keep one, or add one below.")
        if set(self.errors) - {"comment"}:
            return
        paths = self._write(kept)
        try:
            check_runnable(parse_policy(self.document))
        except PolicyError as error:
            field = _at_fault(error, paths)
            self.add_error(field.name if field is not None else None, _explain(error, field is not None))

    def _paired_fields(self) -> Iterator[tuple[forms.BoundField, forms.BoundField]]:
        """Each plugin field of the first profile, with the same field of the new one."""
        return zip(self.profiles[0].plugin_fields(), self.spare.plugin_fields(), strict=True)

    def _copy_edits(self) -> None:
        for first, spare in self._paired_fields():
            if first.name in self.cleaned_data and not was_edited(spare):
                self.cleaned_data[spare.name] = value(first)

    def _write(self, kept: list[ProfileSection]) -> dict[str, forms.BoundField]:
        """Sets `document`, and returns the field for each path in it."""
        self.document = copy.deepcopy(self._base)
        paths: dict[str, forms.BoundField] = {}
        profiles = [section.written(among_others=len(kept) > 1) for section in kept]
        if profiles != self._configs:
            self.document["profiles"] = profiles
        for index, (section, profile) in enumerate(zip(kept, profiles, strict=True)):
            paths |= section.paths(profile, f"profiles[{index}].")
        for values in (self.backoff, self.client, self.election):
            values.write(self.document)
            paths |= values.paths("")
        return paths


def _at_fault(error: PolicyError, paths: dict[str, forms.BoundField]) -> forms.BoundField | None:
    for path, field in paths.items():
        if f"{error.path}.".startswith((f"{path}.", f"{path}[")):
            return field
    # A rule about several fields names the mapping that holds them. Blame one that it mentions, or that was edited.
    below = [path for path in paths if path.startswith(f"{error.path}.")]
    below.sort(key=lambda path: (path.rpartition(".")[2] not in error.problem, not was_edited(paths[path])))
    return paths[below[0]] if below else None


def _explain(error: PolicyError, at_field: bool) -> str:
    if not at_field:
        return str(error)
    first, _, rest = error.problem.partition(" ")
    return f"{first.capitalize() if first.islower() else first} {rest}."  # A field's name keeps its spelling.
