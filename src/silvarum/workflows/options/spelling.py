"""Messages name options as they are typed at a prompt. A Python caller gets them respelt as parameters."""

from __future__ import annotations

import inspect
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from silvarum.errors import InputError
from silvarum.run_warnings import WarningKeeper
from silvarum.workflows import COMMANDS
from silvarum.workflows.options.groups import help_of

_AT_PROMPT: ContextVar[bool] = ContextVar("at_prompt", default=False)
_A_COMMAND = "|".join(COMMANDS)
_OPTION = re.compile(
    # A whole command line that a message quotes is for a prompt, and stays as it is.
    rf"(?:`|silvarum )(?:{_A_COMMAND}) --[^`']*"
    r"|(?<![^\s(`])(?P<flag>--[a-z][a-z0-9-]*|-o\b)"
    r"(?:(?P<joint>[ =])(?P<word>'[^']*'|(?!--)[^\s`]*[^\s`.,;:)]))?(?P<end>(?=[.,;:)]|$))?"
)
_REPEATED = re.compile(r"(\w+)=(\{[^{}]*)\} \1=\{")  # two pairs for one option go in one dict
_ADVICE = re.compile(r"\b(add|as in|use|with|write) $", re.IGNORECASE)
_ADVERBS = ("again", "alone", "anyway", "first", "instead", "only", "too")
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?")


@contextmanager
def at_prompt() -> Iterator[None]:
    """Within the block, messages keep their flags."""
    token = _AT_PROMPT.set(True)
    try:
        yield
    finally:
        _AT_PROMPT.reset(token)


@contextmanager
def naming_parameters(workflow: Callable[..., Any]) -> Iterator[None]:
    """Within the block, errors and logged notes name the parameters of `workflow`."""
    if _AT_PROMPT.get():
        yield
        return
    log, notes = logging.getLogger("silvarum"), _RespeltNotes(workflow)
    log.handlers = [notes, *log.handlers]  # first, so that every other handler sees the new words
    try:
        yield
    except InputError as error:
        error.args = tuple(respelt(part, workflow) if isinstance(part, str) else part for part in error.args)
        for name in {"problem", "fix"} & set(vars(error)):
            setattr(error, name, respelt(getattr(error, name), workflow))
        raise
    finally:
        log.handlers = [handler for handler in log.handlers if handler is not notes]


def respelt(message: str, workflow: Callable[..., Any]) -> str:
    """A message with its flags written as the parameters of `workflow`.

    >>> import silvarum
    >>> print(respelt("Add --crs, as in --crs EPSG:26917; or --reclassify.", silvarum.measure))
    Add `crs`, as in crs='EPSG:26917'; or reclassify=True.
    """
    parameters = inspect.signature(workflow).parameters

    def written(found: re.Match[str]) -> str:
        flag, word = found["flag"] or "", found["word"]
        name = "output" if flag == "-o" else flag[2:].replace("-", "_")
        rest = found["joint"] + word if word else ""
        if name.startswith("no_") and name[3:] in parameters:
            return f"{name[3:]}=False{rest}"
        if name not in parameters:
            return f"`{name}`{rest}" if flag and _is_of_surveys(name) else found[0]
        if parameters[name].default is False:
            return f"{name}=True{rest}"
        help_line = help_of(workflow).get(name, "")
        before = message[: found.start()]
        is_advised = found["end"] is not None and bool(_ADVICE.search(before)) and word not in _ADVERBS
        value = word and _value(word, str(parameters[name].annotation), help_line, is_advised)
        if value:
            return f"{name}={value}"
        return f"{name}{rest}" if before.endswith("`") else f"`{name}`{rest}"

    return _REPEATED.sub(r"\1=\2, ", _OPTION.sub(written, message))


def _is_of_surveys(name: str) -> bool:
    """A verb's message may name an option of `read`. Any other strange flag may be another program's."""
    from silvarum.pipeline.survey.options import SurveyOptions

    return name in inspect.signature(SurveyOptions).parameters


def _value(word: str, annotation: str, help_line: str, is_advised: bool) -> str | None:
    """The word after a flag as Python, or None if it is only the sentence's next word."""
    if word[0] == "'":
        return word
    if annotation.startswith("Renames"):
        ours, equals, theirs = word.partition("=")
        return repr({ours: theirs}) if equals else None
    if annotation.startswith(("Names", "MetricNames", "Numbers")) and ("," in word or is_advised):
        return f"[{', '.join(part if _NUMBER.fullmatch(part) else repr(part) for part in word.split(','))}]"
    if _NUMBER.fullmatch(word):
        return word
    is_named = f"'{word}'" in annotation or f"`{word}`" in help_line
    return repr(word) if is_named or is_advised or ":" in word else None


class _RespeltNotes(logging.Handler):
    """Rewrites each record on its way to the caller's own handlers."""

    def __init__(self, workflow: Callable[..., Any]) -> None:
        super().__init__()
        self._workflow = workflow

    def emit(self, record: logging.LogRecord) -> None:
        record.msg, record.args = respelt(record.getMessage(), self._workflow), None
        # Python prints a warning itself only if there is no handler, and this one must not count.
        log = logging.getLogger("silvarum")
        handlers = [*log.handlers, *(logging.root.handlers if log.propagate else [])]
        handlers = [each for each in handlers if not isinstance(each, WarningKeeper)]
        is_unheard = handlers[-1:] == [self] and all(isinstance(each, _RespeltNotes) for each in handlers)
        if is_unheard and logging.lastResort and record.levelno >= logging.lastResort.level:
            logging.lastResort.handle(record)
