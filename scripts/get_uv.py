"""Puts the uv that uv.lock names at the given path. It needs only Python: not root, and not even pip."""

import hashlib
import io
import platform
import shutil
import subprocess
import sys
import tempfile
import tomllib
import urllib.request
import zipfile
from pathlib import Path


def main(target: Path) -> None:
    packages = tomllib.loads(Path("uv.lock").read_text("utf-8"))["package"]
    locked = next(package for package in packages if package["name"] == "uv")
    print(f"Installing uv {locked['version']} as {target}", flush=True)
    try:
        program = through_pip(locked["version"]) or from_wheel(locked["wheels"])
    except OSError as error:
        sys.exit(f"Cannot get uv: {error}. Check the network, or install uv and run `make UV=uv`.")
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_suffix(".partial")
    partial.write_bytes(program)
    partial.chmod(0o755)
    partial.replace(target)


def through_pip(version: str) -> bytes | None:
    """pip comes first, as it knows this machine's index, proxy and certificates."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, f"uv=={version}"]
        subprocess.run(command, capture_output=True)
        program = shutil.which("uv", path=Path(folder, "bin"))
        return Path(program).read_bytes() if program else None


def from_wheel(wheels: list[dict[str, str]]) -> bytes:
    """Debian and Ubuntu ship Python without pip."""
    system = (
        "macosx" if sys.platform == "darwin" else "musllinux"
    )  # that build is static, so it runs anywhere
    fitting = (each for each in wheels if system in each["url"] and f"_{platform.machine()}." in each["url"])
    if (wheel := next(fitting, None)) is None:
        raise OSError(f"there is no build for {platform.platform()}")
    with urllib.request.urlopen(wheel["url"], timeout=120) as answer:
        content = answer.read()
    if f"sha256:{hashlib.sha256(content).hexdigest()}" != wheel["hash"]:
        raise OSError("the download does not match its hash in uv.lock")
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return archive.read(next(name for name in archive.namelist() if name.endswith("/scripts/uv")))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
