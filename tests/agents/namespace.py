"""A process with a network and an /etc of its own, so that it cannot reach or change the machine's."""

import os
import shutil
import socket
import struct
import subprocess
import sys
from pathlib import Path

_NEEDED = ("alternatives", "group", "ld.so.cache", "nsswitch.conf", "passwd", "ssl/certs")


def run_module(module, *arguments, **options):
    """The module must call `enter` first."""
    isolated = ["unshare", "--map-root-user", "--net", "--mount", sys.executable, "-m", module, *arguments]
    env = os.environ | {"OUTER_NAMESPACE": os.readlink("/proc/self/ns/mnt")}
    return subprocess.run(isolated, cwd=Path(__file__).parents[2], env=env, **options)


def enter(folder, hosts=()):
    """Makes `folder / "etc"` this process's /etc, with more names for its loopback address."""
    import fcntl

    if os.environ.get("OUTER_NAMESPACE") in (None, os.readlink("/proc/self/ns/mnt")):
        raise RuntimeError("This is no new namespace. Use run_module.")
    for name in _NEEDED:
        source, copy = Path("/etc", name), folder / "etc" / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, copy, symlinks=True)
        elif source.exists():
            shutil.copy(source, copy)
    (folder / "etc/hosts").write_text(f"127.0.0.1 localhost {' '.join(hosts)}\n")
    subprocess.run(["mount", "--bind", folder / "etc", "/etc"], check=True)
    set_flags, up = 0x8914, 1  # SIOCSIFFLAGS and IFF_UP
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up))
