"""Fetch the Task Center's script and icons from npm. Add a Lucide icon's name here to get it."""

import re
import subprocess
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

VENDOR = Path(__file__).parents[1] / "src/wakeful/web/static/vendor"
ICONS = """
    activity archive arrow-left arrow-right ban bell book-open bot brain calendar chart-column check
    check-check chevron-down chevron-left chevron-right circle-alert circle-check circle-help
    circle-stop circle-x clock coins copy corner-down-right cpu download ellipsis external-link eye
    file-text flag flask-conical folder git-compare globe history hourglass house inbox info
    key-round keyboard languages laptop layout-template link list-checks lock log-out mail menu
    message-square mic moon pause pencil play plug plus power radar refresh-cw repeat reply
    rotate-ccw search send server settings shapes shield skip-forward sparkles square sun-moon tag
    target terminal trash-2 triangle-alert upload user webhook wrench x zap
"""


def fetch(package: str, *names: str) -> list[str]:
    with TemporaryDirectory() as folder:
        subprocess.run(["npm", "pack", "--silent", package], cwd=folder, check=True)
        with tarfile.open(next(Path(folder).iterdir())) as archive:
            return [archive.extractfile(f"package/{name}").read().decode() for name in names]


def symbol(name: str, svg: str) -> str:
    shapes = re.search(r"<svg[^>]*>(.*)</svg>", svg, re.DOTALL)[1]
    return f'<symbol id="{name}" viewBox="0 0 24 24">{" ".join(shapes.split())}</symbol>\n'


licence, script = fetch("idiomorph@0.8.0", "LICENSE", "dist/idiomorph.min.js")
(VENDOR / "idiomorph.LICENSE").write_text(licence)
(VENDOR / "idiomorph.min.js").write_text(script)

licence, *icons = fetch(
    "lucide-static@1.94.0", "LICENSE", *(f"icons/{name}.svg" for name in ICONS.split())
)
(VENDOR / "icons.LICENSE").write_text(licence)
symbols = "".join(map(symbol, ICONS.split(), icons))
(VENDOR / "icons.svg").write_text(f'<svg xmlns="http://www.w3.org/2000/svg">\n{symbols}</svg>\n')
