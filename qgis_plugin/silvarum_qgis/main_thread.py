"""Only QGIS's main thread may touch the project or the window. Runs, and a model's steps, are in others."""

from __future__ import annotations

from concurrent.futures import Future
from typing import Callable

from qgis.PyQt.QtCore import QCoreApplication, QObject, Qt, QThread, pyqtSignal, pyqtSlot


class MainThreadCaller(QObject):
    """Calls what it is sent, while the sender waits."""

    sent = pyqtSignal(object, object)

    def __init__(self) -> None:
        super().__init__()
        self.moveToThread(QCoreApplication.instance().thread())
        self.sent.connect(self._call, Qt.ConnectionType.BlockingQueuedConnection)

    @pyqtSlot(object, object)
    def _call(self, job: Callable[[], None], outcome: Future) -> None:
        try:
            outcome.set_result(job())
        except Exception as error:
            outcome.set_exception(error)


_CALLER = MainThreadCaller()


def in_main_thread(job: Callable[[], None]) -> None:
    """Do `job` there and wait for it. What it raises is raised here."""
    if QThread.currentThread() == _CALLER.thread():
        job()
    else:
        outcome: Future = Future()
        _CALLER.sent.emit(job, outcome)
        outcome.result()
