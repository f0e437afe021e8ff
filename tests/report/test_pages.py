"""The report and the page of explanations, as Chromium shows them."""

import io
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import shapes
from PIL import ExifTags, Image
from playwright.sync_api import sync_playwright

from hrt_jax import api
from hrt_jax.report import explanation_page

MARKUP = "<img src=x onerror=alert(1)>&amp;'{{7*7}}"


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser):
    """Opens a file, which must load nothing else, whole and without complaints."""

    def show(path, width=1200):
        page, others = browser.new_page(viewport={"width": width, "height": 900}), []
        page.on("request", lambda x: x.url == path.as_uri() or others.append(x.url))
        page.on("console", lambda x: others.append(x.text))
        page.goto(path.as_uri())
        assert not others
        assert page.evaluate("[...document.images].every(x => x.naturalWidth)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    return show


@pytest.mark.parametrize("model", shapes.MODELS)
def test_the_report_shows_the_results_and_sums_that_add_up(show, run_of, model):
    run = api.TrainedRun(run_of(model))
    page = show(run.folder.report, width=360)
    assert page.inner_text("#summary").startswith("On classes with photos, it is right")
    for key in ("zsl_top1", "gzsl_h", "ausuc"):
        assert page.inner_text(f"#{key} b") == f"{run.results[key]:.1f}"
    assert page.locator(".plot").count() == (1 if model == "closed_form" else 2)
    is_perfect = run.results["gzsl_h"] == 100
    assert page.locator("#weakest").count() == (0 if is_perfect else 1)
    cards = page.locator(".card").all()
    assert len(cards) >= 2
    for card in cards:
        *parts, lead = map(float, card.locator(".sum .margin").all_inner_texts())
        assert sum(parts) == pytest.approx(lead, abs=0.025)
        if maps := card.locator(".maps .margin, .rest .margin").all_inner_texts():
            row = card.locator(".sum tr", has_text=re.compile("attributes|regions"))
            total = float(row.locator(".margin").inner_text())
            assert sum(map(float, maps)) == pytest.approx(total, abs=0.04)


def test_names_stay_text(show, tmp_path):
    root = shapes.write(tmp_path / "data")
    table = (root / "classes.csv").read_text().replace("block", MARKUP)
    for name in shapes.KINDS:
        (root / "images" / name).rename(root / "images" / f"{name}{MARKUP}")
        table = table.replace(f"{name},", f"{name}{MARKUP},")
    (root / "classes.csv").write_text(table)
    run = api.TrainedRun(shapes.train("dazle", root, tmp_path / MARKUP))
    (bad := tmp_path / f"{MARKUP}.png").touch()
    good = shutil.copy(next(root.rglob("0.png")), tmp_path / f'"{MARKUP}.png')
    api.write_explanations(run, [bad, good], tmp_path / "page.html")
    for path in (run.folder.report, tmp_path / "page.html"):
        page = show(path)
        assert not page.locator("[onerror]").count()
        assert MARKUP in page.locator(".ranking").first.inner_text()
    assert f"{bad} empty" in page.inner_text("body")
    (root / "images" / f"red-red{MARKUP}").rename(root / "images" / MARKUP)
    shutil.copy(good, root / "images" / f"lime-lime{MARKUP}")
    shutil.copy(good, root / "images" / f"blue-blue{MARKUP}")
    page = show(Path(api.evaluate(run.folder.path, root / "images")["report"]), 360)
    assert not page.locator("[onerror]").count()
    for part in ("#summary", "#mistakes"):
        assert MARKUP in page.inner_text(part)


@pytest.mark.parametrize(("model", "peak"), [("hrt", (64, 8)), ("hrt_plus", (80, 8))])
@pytest.mark.parametrize("is_turned", [False, True])
def test_a_map_lies_over_the_patch_that_it_weights(
    show, run_of, tmp_path, monkeypatch, model, peak, is_turned
):
    """The first run crops the picture's centre, and the second squeezes all of it."""
    image, exif = Image.new("RGB", (96, 48), "grey"), Image.Exif()
    if is_turned:
        image = image.transpose(Image.Transpose.ROTATE_90)
        exif[ExifTags.Base.Orientation] = 6
    image.save(path := tmp_path / "photo.jpg", exif=exif)
    run = api.TrainedRun(run_of(model))
    [found] = api.explain(run, path)
    top_right = api.Term("corner", 1.0, np.eye(9)[2].reshape(3, 3))
    found = found._replace(reasons=[top_right])
    monkeypatch.setattr(explanation_page, "explain", lambda *_, **__: [found])
    api.write_explanations(run, path, tmp_path / "page.html")

    shot = show(tmp_path / "page.html").locator(".maps .picture").screenshot()
    red, green, blue = np.moveaxis(
        np.array(Image.open(io.BytesIO(shot)).convert("RGB").resize((96, 48)), int),
        2,
        0,
    )
    rows, columns = np.nonzero((green - blue > 60) & (red - green < 30))
    assert (columns.mean(), rows.mean()) == pytest.approx(peak, abs=5)


@pytest.mark.parametrize("cell", [1, 5, 6])
def test_a_map_stands_out_in_the_cells_that_hold_something(run_of, tmp_path, cell):
    shapes.draw(("red", "blue"), (cell, 4)).save(path := tmp_path / "photo.png")
    [found] = api.explain(api.TrainedRun(run_of("dazle")), path)
    logs = np.log([term.attention for term in found.terms]).reshape(-1, 9)
    oddness = np.abs(logs - np.median(logs, axis=1, keepdims=True)).sum(axis=0)
    assert set(oddness.argsort()[-2:]) == {cell, 4}


def test_a_page_overwrites_no_image_and_no_report(run_of, shapes_root):
    run, image = api.TrainedRun(run_of("closed_form")), next(shapes_root.rglob("0.png"))
    for page, message in {image: "end in .html", run.folder.report: "report"}.items():
        with pytest.raises(api.InputError, match=message):
            api.write_explanations(run, image, page)


def test_a_page_takes_images_in_memory_and_marks_strangers_and_adapted_answers(
    show, run_of, tmp_path, monkeypatch
):
    run = api.TrainedRun(run_of("closed_form"))
    image = shapes.draw(("red", "red"), (0, 4))
    images = [image, np.array(image), np.zeros(5)]
    found = api.write_explanations(run, images, path := tmp_path / "page.html")
    assert all(x.image is y for x, y in zip(found, images, strict=True))
    text = show(path).inner_text("body")
    assert "image 2" in text
    assert "image 3 its shape" in text
    assert "adapted" not in text

    [why] = api.explain(run, image)
    marked = why.prediction._replace(unknown=0.9, adapted=True)
    scores = why.scores[0] + 2, why.scores[1]
    why = why._replace(prediction=marked, adaptation=2.0, scores=scores)
    monkeypatch.setattr(explanation_page, "explain", lambda *_, **__: [why])
    api.write_explanations(run, image, path, adapt=True)
    page = show(path, 360)
    for words in ("Probably none of these (90%)", "are adapted", "By adapting"):
        assert words in page.inner_text("body")
    *parts, lead = map(float, page.locator(".sum .margin").all_inner_texts())
    assert sum(parts) == pytest.approx(lead, abs=0.025)
    assert page.locator(".nearest img").count()
