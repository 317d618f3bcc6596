"""Silvarum's commands in QGIS's Processing Toolbox.

QGIS's Python never imports Silvarum: the plugin runs the installed program. `program` and `fields` need
no QGIS either, so nothing here may import it at the top.
"""


def classFactory(iface: object) -> object:
    """QGIS's way in."""
    from .provider import SilvarumPlugin

    return SilvarumPlugin(iface)
