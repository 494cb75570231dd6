"""Prints a requirement for the lowest declared version of each dependency.

python tests/floors.py build           what building the package needs
python tests/floors.py arrow,cu12      what running it needs, with these extras
"""

import re
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent


def lowest(requirement):
    if not (match := re.fullmatch(r"([^<>=~]+)>=([\d.]+)(,<[\d.]+)?", requirement)):
        raise SystemExit(f"{requirement} declares no lowest version")
    return f"{match[1]}=={match[2]}"


def floors(wanted):
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    if wanted == "build":
        cmake = re.search(r"VERSION ([\d.]+)", (ROOT / "CMakeLists.txt").read_text())
        return [*map(lowest, settings["build-system"]["requires"]), f"cmake=={cmake[1]}.*"]
    project = settings["project"]
    extras = [each for name in wanted.split(",") for each in project["optional-dependencies"][name]]
    return [*map(lowest, project["dependencies"] + extras)]


if __name__ == "__main__":
    print(*floors(sys.argv[1]), sep="\n")
