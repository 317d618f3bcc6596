"""Write the plugin's zip for QGIS's plugin manager: `python qgis_plugin/build.py [FOLDER]`."""

import runpy
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "qgis_plugin" / "silvarum_qgis"


def build(folder: Path) -> Path:
    """Write `silvarum_qgis.zip` in `folder`, with Silvarum's own version and licence."""
    version = runpy.run_path(str(ROOT / "src/silvarum/version.py"))["VERSION"]
    metadata = (PACKAGE / "metadata.txt").read_text(encoding="utf-8")
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{PACKAGE.name}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in [*sorted(PACKAGE.glob("*.py")), PACKAGE / "icon.svg", ROOT / "LICENSE"]:
            archive.write(file, f"{PACKAGE.name}/{file.name}")
        archive.writestr(f"{PACKAGE.name}/metadata.txt", f"{metadata}version={version}\n")
    return path


if __name__ == "__main__":
    written = build(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "dist")
    print(f"Wrote {written}. In QGIS: Plugins > Manage and Install Plugins > Install from ZIP.")
