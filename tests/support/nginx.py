"""A real nginx on loopback, with the block that docs/gateway.md gives."""

import shutil
import socket
import subprocess
from contextlib import contextmanager

from tests.support.docs import blocks
from tests.support.servers import free_port
from tests.support.waiting import wait_until

BARE = "location /hookbus/ { proxy_pass http://127.0.0.1:8750/; }"
_CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    server { listen 127.0.0.1:%d; %s }
}
"""


@contextmanager
def behind_nginx(gateway, folder, location=None):
    """Gives the gateway's URL under the prefix /hookbus."""
    port, location = free_port(), location or blocks("docs/gateway.md", "nginx")[0]
    (folder / "nginx.conf").write_text(_CONFIGURATION % (port, location.replace("8750", str(gateway.port))))
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    process = subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"])

    def listens():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(listens, what="nginx to start")
        yield f"http://127.0.0.1:{port}/hookbus"
    finally:
        process.kill()
        process.wait()
