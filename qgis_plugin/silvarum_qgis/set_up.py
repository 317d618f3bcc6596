"""The tool that explains how to install Silvarum, and finds it."""

from __future__ import annotations

import html
from typing import Any

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingParameterFile,
)

from . import installation, program

_MAKE = r'py -m venv "%USERPROFILE%\silvarum-env"' if program.IS_WINDOWS else "python3 -m venv ~/silvarum-env"
_PIP = r'"%USERPROFILE%\silvarum-env\Scripts\pip"' if program.IS_WINDOWS else "~/silvarum-env/bin/pip"
_PROMPT = "Command Prompt (not the OSGeo4W Shell)" if program.IS_WINDOWS else "a terminal"
HOW_TO_INSTALL = f"""Silvarum is a program of its own, installed apart from QGIS. To install it:
1. Install Python 3.11 to 3.14, from python.org.
2. Open {_PROMPT} in the folder of Silvarum's source, and type:
{_MAKE}
{_PIP} install .
3. Run this tool. If you installed Silvarum elsewhere, pick its program first."""


class SetUpAlgorithm(QgsProcessingAlgorithm):
    """Finds the program, remembers its place, and reads its commands anew."""

    def createInstance(self) -> SetUpAlgorithm:
        return SetUpAlgorithm()

    def name(self) -> str:
        return "set_up"

    def displayName(self) -> str:
        return "Set up Silvarum"

    def shortHelpString(self) -> str:
        found = installation.installed_program()
        state = f"Silvarum is at {found}." if found else "Silvarum was not found."
        return html.escape(f"{state}\n{HOW_TO_INSTALL}", quote=False)

    def initAlgorithm(self, configuration: Any = None) -> None:
        label = "The program, silvarum or silvarum.exe"
        any_name = "All files (*)"  # the default wants an extension
        self.addParameter(QgsProcessingParameterFile("program", label, optional=True, fileFilter=any_name))

    def processAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        given = self.parameterAsFile(parameters, "program", context)
        found = program.find_program(given) if given else installation.installed_program()
        found = found or (None if given else program.find_program())  # the one that was chosen has gone
        if found is None:
            raise QgsProcessingException(
                f"Silvarum was not found{given and f' at {given}'}.\n{HOW_TO_INSTALL}"
            )
        try:
            description = installation.ask(found, feedback.isCanceled)
        except program.RunError as error:
            raise QgsProcessingException(str(error)) from None
        self._found = found
        count, version = len(description["commands"]), description["version"]
        feedback.pushInfo(f"Found Silvarum {version} at {found}. Its {count} commands are in the Toolbox.")
        return {}

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        installation.choose_place(str(self._found))
        self.provider().refreshAlgorithms()
        return {}
