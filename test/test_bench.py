"""That `bench` measures and reports. No time is held to a limit here."""

import pytest

from dc_ros.bench.stages import STAGES, Case
from dc_ros.cli import bench, main


def rows_of(text):
    heading, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if line[:1] == "|"
    )
    return [dict(zip(heading, row, strict=True)) for row in rows]


def test_the_stages_add_up_to_the_frame(monkeypatch, capsys):
    monkeypatch.setattr(bench, "plans", lambda settings: [(Case(160, 120, 2000), settings, "auto")])
    assert main(["bench", "--only", "stages", "--seconds", "0.3"]) == 0
    (row,) = rows_of(capsys.readouterr().out)
    on_the_path = sum(float(row[stage]) for stage in STAGES if stage != "tidy")
    assert row["image"] == "160x120" and on_the_path == pytest.approx(float(row["p50"]), rel=0.6)


def test_the_node_is_timed_at_both_rates(street, tmp_path, capsys):
    pytest.importorskip("rclpy")
    assert (
        main(["bench", street.save(tmp_path / "bag"), "--only", "node", "--seconds", "0.2", "--model", "morphological"])
        == 0
    )
    rows = rows_of(capsys.readouterr().out)
    assert [row["sent"] for row in rows] == ["10", "30"] and all(
        0 < float(row["p50"]) <= float(row["p99"]) for row in rows
    )
