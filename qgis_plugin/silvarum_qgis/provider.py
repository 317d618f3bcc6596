"""The plugin, and its branch of the Processing Toolbox."""

from __future__ import annotations

import html
from pathlib import Path
from typing import Any

from processing.core.ProcessingConfig import ProcessingConfig, Setting
from qgis.core import Qgis, QgsApplication, QgsMessageLog, QgsProcessingProvider, QgsTask
from qgis.PyQt.QtGui import QIcon
from qgis.PyQt.QtWidgets import QPushButton

from . import installation
from .algorithm import CommandAlgorithm
from .program import Cancelled, RunError
from .set_up import SetUpAlgorithm

_ICON = str(Path(__file__).with_name("icon.svg"))


class SilvarumPlugin:
    """`iface` is QGIS's window, or None under qgis_process."""

    def __init__(self, iface: Any) -> None:
        self._iface = iface
        self._provider: SilvarumProvider | None = None

    def initProcessing(self) -> None:
        if self._provider is None:
            self._provider = SilvarumProvider(self._iface)
            QgsApplication.processingRegistry().addProvider(self._provider)

    def initGui(self) -> None:
        self.initProcessing()

    def unload(self) -> None:
        if self._provider is not None:
            QgsApplication.processingRegistry().removeProvider(self._provider)
            self._provider = None


class SilvarumProvider(QgsProcessingProvider):
    """An algorithm for each command of the installed Silvarum. QGIS's window never waits for that program."""

    def __init__(self, iface: Any) -> None:
        super().__init__()
        self._iface = iface
        self._asking: QgsTask | None = None

    def id(self) -> str:
        return "silvarum"

    def name(self) -> str:
        return "Silvarum"

    def icon(self) -> QIcon:
        return QIcon(_ICON)

    def svgIconPath(self) -> str:
        return _ICON

    def load(self) -> bool:
        label = "The program, silvarum or silvarum.exe (empty to look in the usual places)"
        ProcessingConfig.settingIcons[self.name()] = self.icon()
        setting = Setting(self.name(), installation.SETTING, label, "", valuetype=Setting.FILE)
        ProcessingConfig.addSetting(setting)
        setting.read()
        self.refreshAlgorithms()
        return True

    def unload(self) -> None:
        if self._asking is not None:
            self._asking.cancel()
            self._asking = None
        ProcessingConfig.removeSetting(installation.SETTING)

    def loadAlgorithms(self) -> None:
        self.addAlgorithm(SetUpAlgorithm())
        if description := self._description():
            for command in description["commands"]:
                self.addAlgorithm(CommandAlgorithm(description, command))

    def _description(self) -> dict[str, Any] | None:
        if (found := installation.installed_program()) is None:
            self._complain("The Silvarum program was not found.")
        elif description := installation.remembered(found):
            return description
        elif self._iface is None:
            try:
                return installation.ask(found)
            except RunError as error:
                self._complain(str(error))
        elif self._asking is None:
            self._asking = QgsTask.fromFunction(
                "Reading Silvarum's commands",
                lambda task: installation.ask(found, task.isCanceled),
                on_finished=self._answered,
            )
            QgsApplication.taskManager().addTask(self._asking)
        return None

    def _answered(self, error: Exception | None, description: Any = None) -> None:
        is_wanted, self._asking = self._asking is not None, None
        if is_wanted and error is None:
            self.refreshAlgorithms()
        elif is_wanted and not isinstance(error, Cancelled):
            self._complain(str(error))

    def _complain(self, problem: str) -> None:
        QgsMessageLog.logMessage(problem, "Silvarum", Qgis.MessageLevel.Warning, False)
        if self._iface is None:
            return
        import processing

        message = self._iface.messageBar().createMessage("Silvarum", html.escape(problem))
        button = QPushButton("Set up Silvarum", message)
        button.clicked.connect(lambda: processing.execAlgorithmDialog("silvarum:set_up"))
        message.layout().addWidget(button)
        self._iface.messageBar().pushWidget(message, Qgis.MessageLevel.Warning, 30)
