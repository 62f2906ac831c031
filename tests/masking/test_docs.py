from tests.masking.samples import shown
from tests.support.docs import blocks

PAGE = "docs/masking.md"


def test_the_example_prints_what_the_page_shows(tmp_path, monkeypatch, capsys):
    (tmp_path / "hooks.yaml").write_text(blocks(PAGE, "yaml")[0], encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec(blocks(PAGE, "python")[0], {})
    assert shown(capsys.readouterr().out) == shown(blocks(PAGE, "text")[0])
