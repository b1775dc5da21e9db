from pathlib import Path

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"
SHARED = ROOT.parent / "shared"  # files that are not ours to ship; their tests skip without them
MODELS = SHARED / "models"
