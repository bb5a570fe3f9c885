import subprocess
import sys

PROGRAM = """
import numba
from offkilter.app import compile_progress

compile_progress._SECONDS_BEFORE_FIRST, compile_progress._SECONDS_BETWEEN = 1e-9, 1e-6
compile_progress.show_compile_progress()
one, two = numba.njit(lambda: 1), numba.njit(lambda: 2)
one(), two(), one()
"""


def test_the_user_hears_of_each_stretch_of_compiling_and_not_of_what_is_compiled_already():
    run = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True)
    first, second = run.stderr.splitlines()
    assert "at its first use" in first and "2 functions" in second and not run.stdout


def test_the_process_that_compiles_ahead_runs_to_its_end():
    run = subprocess.run(
        [sys.executable, "-m", "offkilter.app.compile_ahead"], capture_output=True, text=True
    )
    assert (run.returncode, run.stderr) == (0, "")
