"""The tables of the `nsvb` package, read as the UTF-8 that they are.

The package opens them in the system's encoding, so on Windows a plain import of it fails.
"""

import sys
from functools import partial
from importlib.util import find_spec, module_from_spec
from typing import Any

_NAME = "nsvb.tables"


def _imported() -> Any:
    spec: Any = find_spec(_NAME)
    module = module_from_spec(spec)
    vars(module)["open"] = partial(open, encoding="utf-8")
    spec.loader.exec_module(module)
    return sys.modules.setdefault(_NAME, module)


tables = sys.modules.get(_NAME) or _imported()
