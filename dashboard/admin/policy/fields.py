"""Form fields whose cleaned value is a piece of a policy document, or None to leave the default."""

import re
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from dashboard.admin.policy.diff import to_yaml
from scheduler_core.errors import BadInput
from scheduler_core.files.documents import read_documents

SPARE_ROWS = 2


def edited(field: forms.Field, before: Any, after: Any) -> bool:
    """Renders and parses `before` first, so that a field that nobody touched never counts as edited."""
    return bool(field.to_python(field.prepare_value(before)) != after)


class NumberField(forms.FloatField):
    def to_python(self, value: Any) -> Any:
        number: float | None = super().to_python(value)
        return int(number) if number is not None and number.is_integer() else number


class PickField(forms.ChoiceField):
    def __init__(self, options: dict[Any, str], **kwargs: Any) -> None:
        self._values = {str(value): value for value in options}
        choices = [("" if value is None else str(value), label) for value, label in options.items()]
        super().__init__(choices=choices, **kwargs)

    def to_python(self, value: Any) -> Any:
        return self._values.get(str(value), value or None)


class WordsField(forms.CharField):
    """A list of label keys or resource names, none of which can hold a comma or a space."""

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        return re.findall(r"[^\s,]+", value or "") or None


class YamlField(forms.CharField):
    """For the few arguments that are too deeply nested for a form, such as a node affinity."""

    widget = forms.Textarea(attrs={"rows": 4, "spellcheck": "false"})

    def prepare_value(self, value: Any) -> Any:
        return value if value is None or isinstance(value, str) else to_yaml(value)

    def to_python(self, value: Any) -> Any:
        try:
            documents = read_documents((value or "").encode(), str(self.label))
        except BadInput as error:
            raise ValidationError(str(error)) from None
        if len(documents) > 1:
            raise ValidationError("Give one YAML document, with no line of ---.")
        return documents[0] if documents else None


class RowsWidget(forms.Widget):
    use_fieldset = True

    def __init__(self, columns: dict[str, forms.Field]) -> None:
        super().__init__()
        self.columns = columns

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[dict[str, str]]:
        cells = zip(*(data.getlist(f"{name}-{key}") for key in self.columns), strict=False)
        return [dict(zip(self.columns, row, strict=True)) for row in cells if any(map(str.strip, row))]

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        records: list[dict[str, Any]] = [*(value or []), *[{}] * SPARE_ROWS]
        rows = enumerate(records, start=1)
        heads = format_html_join("", "<th>{}</th>", ([field.label] for field in self.columns.values()))
        body = format_html_join("", "<tr>{}</tr>", ([self._cells(name, number, row)] for number, row in rows))
        table = '<table id="{}" class="rows"><thead><tr>{}</tr></thead><tbody>{}</tbody></table>'
        return format_html(table, attrs["id"], heads, body)

    def _cells(self, name: str, number: int, row: dict[str, Any]) -> SafeString:
        inputs = (
            [field.widget.render(f"{name}-{key}", row.get(key), {"aria-label": f"{field.label}, row {number}"})]
            for key, field in self.columns.items()
        )
        return format_html_join("", "<td>{}</td>", inputs)


class RowsField(forms.Field):
    """A list of flat records, such as resources and their weights. Emptying a row removes it."""

    def __init__(self, columns: dict[str, forms.Field], **kwargs: Any) -> None:
        self.columns = columns
        super().__init__(widget=RowsWidget(columns), **kwargs)

    def to_python(self, value: Any) -> list[dict[str, Any]] | None:
        rows = [{key: field.clean(row.get(key)) for key, field in self.columns.items()} for row in value or []]
        return [{key: cell for key, cell in row.items() if cell is not None} for row in rows] or None
