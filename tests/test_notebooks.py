"""The notebooks, and the Python examples of the docs, run from top to bottom."""

import re
from pathlib import Path

import nbclient
import nbformat
import pytest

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
    assert text.count("green-striped-") >= 4  # Of 5. By chance, under 1.
    assert len(re.findall(r"-(\w+)-\w+-\w+ is \1-headed", text)) == 5


def test_routing_learns_its_temperature(tmp_path, monkeypatch):
    text = printed_by("routing", tmp_path, monkeypatch)
    before, after = numbers(r"loss of (\S+) to (\S+)", text)
    assert after < before / 2
    assert numbers(r"With routing by distance: T1 (\S+),", text)[0] > 50


def test_the_sweep_finds_a_run_far_above_chance(tmp_path, monkeypatch):
    text = printed_by("sweep", tmp_path, monkeypatch)
    assert numbers(r"Best: (\S+)", text)[0] > 50


@pytest.fixture
def printed_by_page(tmp_path, monkeypatch, capsys):
    def printed_by_page(page):
        monkeypatch.chdir(tmp_path)
        text = (ROOT / f"docs/{page}.md").read_text()
        exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", text)), {})
        return capsys.readouterr().out

    return printed_by_page


def accuracies(text):
    """The numbers that have a line to themselves."""
    return [float(x) for x in re.findall(r"(?m)^[\d.]+$", text)]


def test_the_api_page_trains_predicts_explains_and_retrieves(printed_by_page):
    text = printed_by_page("api")
    on_creatures, on_arrays = accuracies(text)
    assert on_creatures > 70
    assert on_arrays > 90
    assert len(re.findall(r"(?m)/blue-\S+/00\.png blue-\S+ 0\.\d+$", text)) == 3
    assert len(re.findall(r"(?m)^\w+ \w+ \d\S+ \(6, 6\)$", text)) == 3
    assert numbers(r"'blue body=yes': .*00\.png'\), (\S+)\)", text)[0] > 0
    assert "(2, 30) (2, 8, 9)" in text


def test_the_method_page_routes_children_to_parents(printed_by_page):
    lines = printed_by_page("method").splitlines()
    assert lines == ["(3, 16) (3,) (32, 3)", "(3, 16) (32, 3)"]


def test_the_sweeps_page_finds_a_run_far_above_chance(printed_by_page):
    text = printed_by_page("sweeps")
    assert numbers(r"\{'train.weight_decay': \S+\} (\S+)", text)[0] > 50
