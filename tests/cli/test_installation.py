"""A plain install resolves its own versions, with none of the extras to hold them back."""

import subprocess
import sys
from pathlib import Path

import yaml

from tests.support.data import made_up_outcomes, write_folder
from tests.support.gateway import serving

ROOT = Path(__file__).parents[2]


def test_the_wheel_installs_outside_the_checkout_and_trains_reports_and_serves(tmp_path, upstream):
    def run(*command):
        subprocess.run(command, cwd=tmp_path, check=True)

    uv, commands = Path(sys.executable).with_name("uv"), tmp_path / "venv" / "bin"
    run(uv, "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT)
    run(uv, "venv", "--quiet", "--python", sys.executable, "venv")
    run(uv, "pip", "install", "--quiet", "--python", commands / "python", *tmp_path.glob("*.whl"))
    assert not list(tmp_path.glob("venv/lib/*/site-packages/torch"))

    run(commands / "carrot", "eval", write_folder(tmp_path / "data", made_up_outcomes(60)), "--report", "report.html")
    models = [{"name": "gpt-6-luna", "base_url": upstream.url, "tier": "small"}]
    (tmp_path / "carrot.yaml").write_text(yaml.safe_dump({"models": models}))
    with serving([commands / "carrot", "serve"], tmp_path / "log", cwd=tmp_path) as gateway:
        assert gateway.chat().headers["x-carrot-reason"] == "ranked"
        assert "Playground" in gateway.get("/").text
