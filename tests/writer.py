"""Stores reports at once, without the recorder's buffer."""

from scheduler_core.worker.records.encoder import Encoder
from scheduler_core.worker.records.writer import store


class Writer:
    def __init__(self):
        self._encoder = Encoder()

    def write(self, reports):
        for report in reports:
            store(self._encoder.encode(report))
