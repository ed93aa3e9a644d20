"""The package as installed, and the manual's quick examples as written."""

import ast
import configparser
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from click.testing import CliRunner
from helpers import run, write
from label_formats import as_csv
from PIL import Image

from gtbuild.demo.crowd import draw_crowd

HOME = Path(__file__).parents[1]


def code_blocks(pattern, language=""):
    texts = (path.read_text(encoding="utf-8") for path in sorted(HOME.glob(pattern)))
    return [
        code
        for text in texts
        for kind, code in re.findall(r"```(\w*)\n(.*?)```", text, re.DOTALL)
        if kind == language
    ]


def test_every_package_is_listed_for_the_wheel():
    setup = configparser.ConfigParser()
    setup.read(HOME / "setup.cfg")
    folders = dict(line.split(" = ")[::-1] for line in setup["options"]["package_dir"].strip().splitlines())
    found = {
        ".".join([name, *path.parent.relative_to(HOME / folder).parts])
        for folder, name in folders.items()
        for path in (HOME / folder).rglob("*.py")
    }
    assert found == set(setup["options"]["packages"].split())


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for folder in ("gtbuild", "models", "cli"):
        for path in (HOME / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.ClassDef):
                    homes[node.name].append(str(path.relative_to(HOME)))
    assert "Shards" in homes
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_help_points_to_the_trainer():
    assert "`cli`, trains a model on it and predicts" in " ".join(run("--help").split())


def test_help_loads_nothing_heavy():
    code = (
        "import sys, gtbuild_cli.ground_truth; print({'numpy', 'numba', 'cv2', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_links_lead_somewhere():
    for page in [HOME / "README.md", *HOME.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_examples_on_the_demo(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run("scale-maps", "--dataset", "demo")
    lines = [
        line
        for code in code_blocks("docs/*.md")
        for line in code.splitlines()
        if re.match("gtbuild .*demo", line)
    ]
    assert len(lines) >= 5 and all(run(*shlex.split(line)[1:]) for line in lines)
    for code in code_blocks("docs/*.md", "python"):
        if "demo" in code:
            exec(code)
    assert "test/images/0011.jpg 168" in capsys.readouterr().out


def test_a_newcomers_path(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    from gtbuild_cli.training import main
    from gtbuild_models.counter import Counter

    monkeypatch.chdir(tmp_path)
    rows = [["image", "x", "y"]]
    for seed in range(4):
        image, points_xy, _ = draw_crowd(seed, (128, 160))
        write(tmp_path / f"photos/{seed}.jpg", Image.fromarray(image))
        rows += [[f"{seed}.jpg", *point] for point in points_xy]
    write(tmp_path / "labels.csv", as_csv(rows))
    (steps,) = (code for code in code_blocks("README.md") if "labels.csv" in code)
    for program, *words in map(shlex.split, steps.splitlines()):
        if program == "gtbuild":
            run(*words)
            continue
        short = ["--max-steps", "1", "--backbone-weights", "none"] if words[0] == "train" else []
        result = CliRunner().invoke(main, [*words, *short], catch_exceptions=False)
        assert result.exit_code == 0, result.output
    printed = dict(line.split("\t") for line in result.stdout.splitlines())
    (run_folder,) = tmp_path.glob("runs/*")
    counter = Counter.load(run_folder)
    for seed, name in enumerate(sorted(printed)):
        assert name.endswith(f"{seed}.jpg")
        assert float(printed[name]) == pytest.approx(counter.predict(f"photos/{seed}.jpg").count, abs=0.1)
    assert len(printed) == 4
    assert len(list(tmp_path.glob("previews/*.png"))) == len(list(tmp_path.glob("predictions/*.jpg"))) == 4
