import subprocess
import sys

from deploy.processes import free_port
from tests.conftest import ROOT


def test_a_port_whose_server_has_yet_to_start_goes_to_no_other_process():
    ours = [free_port() for _ in range(20)]
    # Port 0 can always be bound, so it is what is left once ours are ruled out.
    choose = f"from deploy import processes as p; p.PORTS = {ours} * 10 + [0]; print(p.free_port())"
    assert subprocess.check_output([sys.executable, "-c", choose], cwd=ROOT, text=True) == "0\n"
