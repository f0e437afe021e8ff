"""The page for a labelled folder: its figures, its confusions and its mistakes."""

from pathlib import Path

from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.report.pages import render_page, thumbnail
from hrt_jax.report.summary import Results
from hrt_jax.semantics.names import with_guesses

CONFUSIONS, PICTURE_SIDE = 20, 320


def folder_report(run: TrainedRun, results: Results) -> bytes:
    folder = Path(results["folder"])
    mistakes = [
        mistake
        | {"picture": thumbnail(path, PICTURE_SIDE), "file": path.relative_to(folder)}
        for mistake in results["mistakes"]
        for path in [Path(mistake["image"])]
    ]
    content = {
        "run": run,
        "results": results,
        "folder": folder,
        "confusions": results["confusions"][:CONFUSIONS],
        "mistakes": mistakes,
        "strangers": with_guesses(results["stranger_classes"], run.class_names, {}),
    }
    return render_page("folder.html", content)
