import ast
import os
import shutil
import subprocess
import sys
import zipfile
from collections import defaultdict
from pathlib import Path

from support.samples import INSULT, ROOT


def test_the_wheel_holds_one_package_that_scores_where_nothing_can_be_written(tmp_path, model):
    source = shutil.copytree(
        ROOT,
        tmp_path / "source",
        symlinks=True,
        ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "w", "warehouse"),
    )
    # Without isolation, setuptools loads every installed plug-in, and pex's would put an old attrs before the others'.
    build = f"import attrs, setuptools.build_meta as backend; backend.build_wheel({str(tmp_path)!r})"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name.split("/")[0] for name in archive.namelist() if ".dist-info" not in name} == {"threadsift"}
        assert "threadsift/analysis/report/templates/report.html" in archive.namelist()
        for_init = {"threadsift/sample/comments.jsonl", "threadsift/commands/templates/threadsift.toml"}
        assert for_init <= set(archive.namelist())
        assert sum(file.file_size for file in archive.infolist() if "bundled/fast" in file.filename) < 10**7
        assert archive.getinfo("threadsift/model/bundled/careful/arrays.npz").file_size < 35 * 10**6
        archive.extractall(tmp_path / "site")

    # Permissions don't stop root, but a file in the place of each cache folder stops everyone.
    for package in (tmp_path / "site").rglob("__init__.py"):
        (package.parent / "__pycache__").touch()
    script = f"import threadsift.model as m; print(m.__file__, m.load_model().score_texts([{INSULT!r}])[0])"
    locked = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    locked |= {"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path / "site", env=locked, capture_output=True, text=True
    )
    assert done.stdout.split() == [
        f"{tmp_path}/site/threadsift/model/__init__.py",
        str(model.score_texts([INSULT])[0]),
    ], done.stderr


def test_no_class_hides_a_name_that_its_fields_annotations_use():
    """From Python 3.14, annotations are evaluated late, when a method such as `set` would stand for the type."""
    hidden = []
    for path in ROOT.glob("threadsift/*/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            body = node.body if isinstance(node, ast.ClassDef) else []
            fields = [part for part in body if isinstance(part, ast.AnnAssign)]
            defined = {part.name for part in body if isinstance(part, ast.FunctionDef)}
            defined |= {field.target.id for field in fields if field.value}
            used = {name.id for field in fields for name in ast.walk(field.annotation) if isinstance(name, ast.Name)}
            hidden += [f"{path.name}: {name}" for name in defined & used]
    assert hidden == []


def test_no_two_classes_have_the_same_name():
    files_by_name = defaultdict(list)
    for folder, _, names in os.walk(ROOT / "threadsift", followlinks=True):
        for path in (Path(folder, name) for name in names if name.endswith(".py")):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.ClassDef):
                    files_by_name[node.name.lstrip("_")].append(path.name)
    assert "Comment" in files_by_name
    assert {name: files for name, files in files_by_name.items() if len(files) > 1} == {}
