import io

import pytest

from hookbus import ConfigError
from hookbus.text.durations import parse_duration
from hookbus.text.files import read_text, stream_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_files_are_read_as_people_save_them(tmp_path, encoding):
    content = "name: café\r\nuse: block\r\n".encode(encoding)
    (tmp_path / "file").write_bytes(content)
    assert read_text(tmp_path / "file") == "name: café\nuse: block\n"
    assert stream_text(io.BytesIO(content)).read() == "name: café\nuse: block\n"


def test_a_legacy_encoding_is_refused_with_its_line(tmp_path):
    (tmp_path / "file").write_bytes("a\ncafé\n".encode("latin-1"))
    with pytest.raises(ConfigError, match=r"file:2: .*Save the file as UTF-8"):
        read_text(tmp_path / "file")


def test_durations_are_read_as_people_write_them():
    written = ["500ms", "30s", "5m", "2h", "7d", 1.5, "2"]
    assert [parse_duration(each) for each in written] == [0.5, 30, 300, 7200, 604800, 1.5, 2]


@pytest.mark.parametrize("value", ["", "5M", "-1s", 0, True, None, float("inf"), "soon"])
def test_anything_else_is_not_a_duration(value):
    with pytest.raises(ConfigError, match="not a duration"):
        parse_duration(value)
