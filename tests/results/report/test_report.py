import airfed


def test_reports_are_self_contained_and_save_each_figure(run, tmp_path):
    first = run("quickstart", {"rounds": 3}, report=True)
    second = run("ideal", {"rounds": 3})
    page = (first.folder / "report.html").read_text()
    names = {
        "accuracy-round",
        "accuracy-airtime",
        "accuracy-energy",
        "loss-round",
        "mse-round",
        "estimate",
        "spectrum",
        "grid",
        "power",
        "drift",
    }
    saved = {path.name for path in (first.folder / "figures").iterdir()}
    assert saved == {f"{name}.{suffix}" for name in names for suffix in ("png", "pdf")}
    assert page.count("src=") == page.count('src="data:image/png') == len(names)
    compared = airfed.report(first.folder, second.folder, out=tmp_path / "both").read_text()
    assert first.folder.name in compared
    assert second.folder.name in compared
