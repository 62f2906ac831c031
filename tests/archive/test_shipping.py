import shutil
import socket
import subprocess

import pytest

from hookbus.archive.archiver import Archiver
from hookbus.archive.files import Folder
from tests.support.docs import blocks
from tests.support.records import add_result

RSYSLOG = shutil.which("rsyslogd") or shutil.which("/usr/sbin/rsyslogd")


@pytest.mark.slow
@pytest.mark.skipif(not RSYSLOG, reason="rsyslog is not installed")
def test_the_pages_configuration_ships_every_line_unchanged(bus, tmp_path):
    (folder := tmp_path / "audit").mkdir()
    add_result(bus, "large", data={"text": "Straße\n" * 8000})
    Archiver(bus, Folder(folder)).catch_up()
    with socket.create_server(("127.0.0.1", 0)) as collector:
        collector.settimeout(60)
        (text,) = blocks("docs/archive.md", "rsyslog")
        here = {
            "/var/spool/rsyslog": tmp_path,
            "/var/lib/hookbus": folder,
            "logs.example.com": "127.0.0.1",
            "5170": collector.getsockname()[1],
        }
        for example, ours in here.items():
            assert example in text
            text = text.replace(example, str(ours))
        (tmp_path / "rsyslog.conf").write_text(text)
        shipper = subprocess.Popen([RSYSLOG, "-n", "-f", tmp_path / "rsyslog.conf", "-i", tmp_path / "pid"])
        try:
            with collector.accept()[0] as connection, connection.makefile("rb") as shipped:
                connection.settimeout(60)
                add_result(bus, "later")
                Archiver(bus, Folder(folder)).catch_up()
                written = [line for file in sorted(folder.glob("*.jsonl")) for line in file.open("rb")]
                assert [shipped.readline() for _ in written] == written
        finally:
            shipper.kill()
            shipper.wait()
