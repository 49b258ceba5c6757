from pathlib import Path

ROOT = Path(__file__).parents[2]
TOOLS_FOLDER = ROOT / ".tools"  # what is downloaded or generated; git ignores it
