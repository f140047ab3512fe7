from django import forms

from scheduler_core.models.policy import Controls, Pause


class PauseForm(forms.Form):
    pause = forms.ChoiceField(choices=Pause, required=False)
    seen = forms.ChoiceField(choices=Pause, required=False)  # The pause that the page showed.
    reason = forms.CharField(max_length=200, required=False)

    def would_undo(self, controls: Controls) -> bool:
        """A stale page must not lift someone else's pause. Stopping everything is always allowed."""
        return bool(self.cleaned_data["pause"] != Pause.BINDING and controls.pause != self.cleaned_data["seen"])
