"""One of Silvarum's commands as a Processing algorithm."""

from __future__ import annotations

import html
import re
import shlex
import subprocess
from contextlib import closing
from pathlib import Path
from typing import Any, Mapping

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputHtml,
    QgsProcessingOutputMultipleLayers,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterString,
    QgsProcessingUtils,
    QgsProject,
)

from . import program, results
from .fields import arguments_of, fields_of, in_form_words, title
from .installation import NOT_FOUND, installed_program
from .main_thread import in_main_thread
from .open_layers import OpenLayers
from .parameters import parameter_for, under_advanced, value_of
from .program import Cancelled, RunError
from .sources import SourceFiles

LOAD, MORE, LAYERS, PAGE = "add_to_map", "more_options", "map_layers", "report_page"
_FIRST_GROUP = "Inventory"
_LONGEST_ECHO = 2000


class CommandAlgorithm(QgsProcessingAlgorithm):
    """The form and the run of `command`, which is part of the installed Silvarum's `description`."""

    def __init__(self, description: Mapping[str, Any], command: Mapping[str, Any]) -> None:
        super().__init__()
        self._description = description
        self._command = command
        self._fields = fields_of(command)
        self._written: list[Path] = []

    def createInstance(self) -> CommandAlgorithm:
        return CommandAlgorithm(self._description, self._command)

    def name(self) -> str:
        return self._command["name"].replace(" ", "_")

    def displayName(self) -> str:
        return title(self._command["name"])

    def group(self) -> str:
        return self._command["group"] or _FIRST_GROUP

    def groupId(self) -> str:
        return self._command["name"].split()[0] if self._command["group"] else "inventory"

    def shortDescription(self) -> str:
        return self._command["summary"]

    def shortHelpString(self) -> str:
        def text(words: str) -> str:
            return html.escape(in_form_words(" ".join(words.split()), self._command), quote=False)

        paragraphs = [text(each) for each in self._command["help"].split("\n\n")]
        for option in self._command["options"]:
            if not option["advanced"]:
                paragraphs.append(f"<b>{title(option['name'])}</b>. {text(option['help'])}")
        return "\n".join([*paragraphs, "Rest the pointer on any box for its help."])

    def initAlgorithm(self, configuration: Any = None) -> None:
        for field in self._fields:
            self.addParameter(parameter_for(field, self._command))
        more = QgsProcessingParameterString(MORE, "More options, as typed at a prompt", optional=True)
        self.addParameter(under_advanced(more))
        if any(field.name == "output" for field in self._fields):
            self.addParameter(QgsProcessingParameterBoolean(LOAD, "Add the results to the map", True))
            self.addOutput(QgsProcessingOutputMultipleLayers(LAYERS, "The maps and layers"))
        # Older versions announce a page after every run of a tool that declares one.
        helps = [self._command["help"], *(option["help"] for option in self._command["options"])]
        if any(re.search(r"\ba report|report\.html", each) for each in helps):
            self.addOutput(QgsProcessingOutputHtml(PAGE, "Report"))

    def checkParameterValues(
        self, parameters: dict[str, Any], context: QgsProcessingContext
    ) -> tuple[bool, str]:
        """Inputs are left to Silvarum, which reads files that QGIS cannot, and says what is wrong."""
        for field in self._fields:
            given = parameters.get(field.name)
            if given is None or field.option["kind"] in ("input", "crs"):
                continue
            if not self.parameterDefinition(field.name).checkValueIsAcceptable(given, context):
                return False, f"“{title(field.name)}” cannot be {given!r}. {field.option['help']}"
        return True, ""

    def prepareAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        """Layers are looked at here, in the thread that owns them."""
        self._files = SourceFiles(self._description, context)
        self._open_layers = OpenLayers(context.project())
        try:
            values = {}
            for field in self._fields:
                parameter, given = self.parameterDefinition(field.name), parameters.get(field.name)
                values[field.name] = value_of(field, parameter, given, context, self._files)
            self._suit_temporary_output(values)
            typed = self.parameterAsString(parameters, MORE, context)
            self._arguments = arguments_of(self._command, values, typed)
        except RunError as error:
            raise QgsProcessingException(str(error)) from None
        outputs = [field.name for field in self._fields if field.kind == "output" and values[field.name]]
        self._outputs = {name: Path(values[name][0]) for name in outputs}
        self._loads = "output" in outputs and self.parameterAsBoolean(parameters, LOAD, context)
        return True

    def processAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        try:
            for export in self._files.exports:
                export(feedback)
            self._run(feedback)
        except Cancelled:
            self._loads = False
            feedback.pushInfo("Cancelled. Run it again into the same folder, and finished tiles are reused.")
            return {}
        except RunError as error:
            raise QgsProcessingException(in_form_words(str(error), self._command)) from None
        finally:
            self._open_layers.reopen()
        self._written = [file for file in dict.fromkeys(self._written) if file.exists()]
        if self._written and _is_temporary(self._written[-1]):
            feedback.pushWarning(
                "The results are temporary. Choose an output to keep them after QGIS closes."
            )
        return self._results()

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        if self._loads and self._written and context.project() is not None:
            in_main_thread(lambda: self._show(context.project()))
        return {}

    def _suit_temporary_output(self, values: dict[str, Any]) -> None:
        """QGIS gives it the tool's first type of file, which may be a table's, where rasters give a map."""
        given = [values[field.name] for field in self._fields if field.kind == "layers"]
        has_raster = any(results.is_raster(Path(file)) for files in given for file in files or [])
        for field in self._fields:
            if has_raster and "tif" in field.option.get("types", []) and values[field.name]:
                path = Path(values[field.name][0])
                if _is_temporary(path):
                    values[field.name] = [str(path.with_suffix(".tif"))]

    def _show(self, project: QgsProject) -> None:
        output = self._outputs["output"]
        name = output.name if output.is_dir() else output.stem
        is_unnamed = name == "output"  # as QGIS calls every temporary one
        results.add_to_map(self._map_files(), project, output, self.displayName() if is_unnamed else name)
        results.offer(self._written, output, self.displayName())

    def _run(self, feedback: QgsProcessingFeedback) -> None:
        if (found := installed_program()) is None:
            raise RunError(NOT_FOUND)
        joined = subprocess.list2cmdline if program.IS_WINDOWS else shlex.join
        feedback.pushCommandInfo(joined(["silvarum", *self._arguments])[:_LONGEST_ECHO])
        step = None
        with closing(program.run([str(found)], self._arguments, feedback.isCanceled)) as events:
            for event in events:
                if "files" in event:
                    self._open_layers.close(event["files"])
                    self._written += map(Path, event["files"])
                elif "step" in event:
                    if event["step"] != step:
                        step = event["step"]
                        feedback.setProgressText(step)
                    feedback.setProgress(event["percent"])
                else:
                    _log(in_form_words(event["line"], self._command), feedback)

    def _map_files(self) -> list[Path]:
        return results.map_files(self._written, list(self._outputs.values()))

    def _results(self) -> dict[str, Any]:
        found: dict[str, Any] = {name: str(path) for name, path in self._outputs.items()}
        if "output" in found:
            found[LAYERS] = [str(file) for file in self._map_files()]
            pages = [file for file in self._written if file.suffix == ".html"]
            if pages and pages[0] not in self._outputs.values():
                found[PAGE] = str(pages[0])
        return found


def _is_temporary(path: Path) -> bool:
    return Path(QgsProcessingUtils.tempFolder()) in path.parents


def _log(line: str, feedback: QgsProcessingFeedback) -> None:
    if line.startswith(("Warning: ", "Take care: ")):
        feedback.pushWarning(line)
    else:  # the log is HTML, which would close up indents and columns
        feedback.pushInfo(re.sub(r"  +", lambda spaces: "\N{NO-BREAK SPACE}" * len(spaces[0]), line))
