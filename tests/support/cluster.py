"""A Ray cluster of two nodes on loopback, in a process of its own. It ends when its standard input closes."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from unittest.mock import patch


@contextmanager
def two_nodes():
    """Gives the environment that joins it, its `ray://` address, and the process id of each node."""
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        settings = {
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this keeps every node on loopback
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_TMPDIR": home,
        }
        environment = {"HOME": home, "PATH": os.environ["PATH"], **settings}
        environment["GRPC_ENABLE_FORK_SUPPORT"] = "0"  # with it, the server for ray:// fails to fork now and then
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-I", __file__], env=environment, cwd=home, **pipes) as process:
            address, client_address, nodes = json.loads(process.stdout.readline())
            yield settings | {"RAY_ADDRESS": address}, client_address, nodes


def _main():
    from ray.cluster_utils import Cluster

    # That server asks the clouds' metadata services where it runs, even with dashboard and usage reporting off.
    patch("ray._private.node.Node.start_api_server", lambda node, **_: setattr(node, "_webui_url", "")).start()

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 80 * 2**20, "node_ip_address": "127.0.0.1"}
    cluster = Cluster()
    try:
        nodes = [
            cluster.add_node(**node, include_dashboard=False, no_monitor=True, ray_client_server_port=port),
            cluster.add_node(**node),
        ]
        ids = [each.all_processes["raylet"][0].process.pid for each in nodes]
        print(json.dumps([cluster.address, f"ray://127.0.0.1:{port}", ids]), flush=True)
        sys.stdin.read()
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    _main()
