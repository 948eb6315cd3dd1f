"""Real servers, fault proxies and an independent audit, shared by the tests, the benchmark and the demo."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Where to look for programs: scripts/deps puts those that the system lacks in .deps/tools.
TOOLS_PATH = f"{ROOT}/.deps/tools/bin{os.pathsep}{os.environ.get('PATH', '')}"
