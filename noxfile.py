import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "src"))
from ascend_matrix.sessions import register

register(__file__)
