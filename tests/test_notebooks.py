"""The notebooks, and the Python examples of the docs, run from top to bottom."""

import re
from pathlib import Path

import nbclient
import nbformat
import pytest

from hrt_jax.models import MODELS

ROOT = Path(__file__).parents[1]


def printed_by(name, folder, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    notebook = nbformat.read(ROOT / f"notebooks/{name}.ipynb", 4)
    nbclient.execute(notebook, cwd=str(folder))
    outputs = [x for cell in notebook.cells for x in cell.get("outputs", ())]
    assert any("image/png" in x.get("data", ()) for x in outputs)
    return "".join(x.text for x in outputs if x.get("name") == "stdout")


def numbers(pattern, text):
    return [float(x) for x in re.search(pattern, text).groups()]


def test_the_quick_start_recognises_new_classes(tmp_path, monkeypatch):
    text = printed_by("quick_start", tmp_path, monkeypatch)
    assert numbers(r"T1 (\S+),", text)[0] > 80
    assert text.count("green-striped-") >= 5
    assert len(re.findall(r"-(\w+)-\w+-\w+ is \1-headed", text)) == 5


def test_routing_learns_its_temperature(tmp_path, monkeypatch):
    text = printed_by("routing", tmp_path, monkeypatch)
    before, after = numbers(r"loss of (\S+) to (\S+)", text)
    assert after < before / 2
    assert numbers(r"new rule: (\S+)", text)[0] > 0


def test_the_sweep_finds_a_run_far_above_chance(tmp_path, monkeypatch):
    text = printed_by("sweep", tmp_path, monkeypatch)
    assert numbers(r"Best: (\S+)", text)[0] > 50


@pytest.mark.parametrize("page", ["api", "method", "sweeps", "development"])
def test_the_docs_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(MODELS, "bilinear", None)  # So that it is taken out again.
    text = (ROOT / f"docs/{page}.md").read_text()
    exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", text)), {})
    assert capsys.readouterr().out
