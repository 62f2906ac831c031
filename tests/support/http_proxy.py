"""A real HTTP proxy, tinyproxy, as a company puts one between its machines and the outside."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.servers import free_port
from tests.support.waiting import wait_until

_NSS_WRAPPER = next(Path("/usr").glob("lib/*/libnss_wrapper.so"), None)


class HttpProxy:
    """`with HttpProxy(folder) as proxy:` gives its `url`, which holds the credentials that it asks for.

    Clients use no proxy for loopback. So the proxy, and nothing else, takes `HOST` for 127.0.0.1.
    """

    HOST = "outside.test"
    PASSWORD = "pass-7f3a9c"

    def __init__(self, folder):
        if not (shutil.which("tinyproxy") and _NSS_WRAPPER):
            pytest.skip("needs the packages tinyproxy-bin and libnss-wrapper")
        self.folder, self.port = folder, free_port()
        self.url = f"http://agent:{self.PASSWORD.replace('-', '%2D')}@127.0.0.1:{self.port}"

    def requests(self):
        """The first line of each request so far."""
        lines = (self.folder / "proxy.log").read_text().splitlines()
        return [line.partition("): ")[2] for line in lines if "Request (" in line]

    def __enter__(self):
        settings, hosts = self.folder / "proxy.conf", self.folder / "hosts"
        settings.write_text(
            f"Listen 127.0.0.1\nPort {self.port}\nBasicAuth agent {self.PASSWORD}\n"
            f'LogFile "{self.folder}/proxy.log"\nLogLevel Connect\n'
        )
        hosts.write_text(f"127.0.0.1 {self.HOST}\n")
        names = {"LD_PRELOAD": str(_NSS_WRAPPER), "NSS_WRAPPER_HOSTS": str(hosts)}
        self.process = subprocess.Popen(["tinyproxy", "-d", "-c", settings], env=os.environ | names)
        wait_until(self._listens, what="the proxy to start")
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
