"""Which code each side of a `diff` runs. A budget of 0.1 s gives the fewest pairs."""

import json
import signal
import subprocess
import sys
import time

import psutil
import pytest

import perfkit as pk
from perfkit._diff import checkouts
from tests.diff.repository import BENCH, CLOCK, FINDER, bare_python, command, library

pytestmark = pytest.mark.slow


def ratio(found):
    return pytest.approx(found.overall[0].ratio, rel=0.001)


def test_a_slower_working_tree_fails_the_gate_and_is_not_touched(repo, tmp_path):
    commit = repo.commit({"lib.py": library(more="g = f")})
    repo.write({"lib.py": library(1.5, "def g(n): spend(1e5 * n)"), "staged.txt": ""})
    repo.write({"bench.py": BENCH + "two = of('f g')"})
    repo.git("add", "staged.txt")
    state, report = repo.state(), tmp_path / "comment.md"
    options = ["--fail-above", "5%", "--budget", 600, "--json", "-o", report]
    done = command("--git", "main", repo.target("two"), *options)
    assert (done.exit_code, repo.state()) == (1, state)
    found = json.loads(done.stdout)
    assert [(row["label"], row["outcome"]) for row in found["overall"]] == [
        ("f", "slower"),
        ("g", "same"),
    ]
    assert [row["ratio"] for row in found["regressions"]] == pytest.approx([1.5] * 3)
    sides = [(s["commit"], s["has_changes"], s["imported"]["lib"]) for s in found["sides"]]
    assert sides == [(commit, False, "lib.py"), (commit, True, "lib.py")]
    text = report.read_text()
    assert text.startswith("**Failed: slower by more than 5%: 'f' overall")
    lead = text.partition("<details>")[0]
    assert ("| f |" in lead, "| g |" in lead, "3 the same" in text) == (True, False, True)


def test_two_revisions_in_a_src_layout_with_a_submodule_and_a_generated_file(repo, tmp_path):
    part = type(repo)(tmp_path / "part")
    part.commit({"__init__.py": "FACTOR = 1"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", part.folder, "src/lib/part")
    code = "from . import _version\nfrom .part import FACTOR\n" + library("FACTOR")
    files = {"src/lib/__init__.py": code, "src/lib/_version.py": "", ".gitignore": "_version.py"}
    old = repo.commit(files)
    part.commit({"__init__.py": "FACTOR = 0.5"})
    repo.git("-C", "src/lib/part", "-c", "protocol.file.allow=always", "pull")
    repo.commit({})
    repo.write({"src/lib/__init__.py": "broken"})
    done = command(repo.target(), "--git", old, "HEAD", "--budget", 0.1, "--fail-unclear")
    assert (done.exit_code, "Faster: 'f' -50.0%" in done.stdout) == (0, True)
    assert "Git ignores src/lib/_version.py" in done.stdout
    assert "clock.py and src/lib from its checkout" in done.stdout


@pytest.mark.parametrize("way", ["path", "finder"])
def test_an_editable_install_is_followed_into_each_checkout(repo, way):
    repo.commit({"python/lib/__init__.py": library(), ".gitignore": ".venv"})
    repo.write({"python/lib/__init__.py": "from .new import *", "python/lib/new.py": library(2)})
    files = {"lib.pth": f"{repo.folder}/python"}
    if way == "finder":
        finder = FINDER.format(file=f"{repo.folder}/python/lib/__init__.py")
        files = {"lib.pth": "import lib_finder", "lib_finder.py": finder}
    python = bare_python(repo.folder / ".venv", files)
    found = pk.diff(repo.target(), ("main", None), (python, python), budget=0.1)
    assert (ratio(found), found.sides[1].imported["lib"]) == (2, "python/lib")


@pytest.mark.parametrize("file", ["lib/__init__.py", "lib.py", "lib/core.py"])
def test_an_installed_copy_of_changed_code_is_an_error(repo, tmp_path, monkeypatch, file):
    bench = BENCH + "import lib.core as lib" * ("core" in file)
    repo.commit({f"python/{file}": library(), "bench.py": bench})
    repo.write({f"python/{file}": library(2), f"../installed/{file}": library()})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "installed"))
    with pytest.raises(ValueError, match=r"from the very same file.* put python on PYTHONPATH"):
        pk.diff(repo.target())


def test_a_benchmark_that_imports_nothing_from_the_repository_is_an_error(repo):
    repo.commit({"alone.py": "one = {'kernels': dict}"})
    with pytest.raises(ValueError, match="very same files, and none from the repository"):
        pk.diff(f"{repo.folder}/alone.py:one")


def test_a_build_runs_in_each_checkout(repo):
    repo.commit({"lib.in": library(), ".gitignore": "lib.py"})
    repo.write({"lib.in": library(2), "lib.py": library(7)})
    state = repo.state()
    build = "python -c \"import shutil; shutil.copy('lib.in', 'lib.py')\""
    assert (ratio(pk.diff(repo.target(), build=build, budget=0.1)), repo.state()) == (2, state)


def test_other_interpreters_need_only_numpy_and_keep_their_own_packages(
    repo, tmp_path, monkeypatch
):
    monkeypatch.delenv("PYTHONPATH", raising=False)

    def environment(version, factor, more):
        facts = f"Name: lib\nVersion: {version}\n"
        files = {"lib.py": library(factor), f"lib-{version}.dist-info/METADATA": facts}
        files |= {f"lib-{version}.dist-info/top_level.txt": "lib", "clock.py": CLOCK}
        return bare_python(tmp_path / version, files | more)

    old = environment(
        "1.0", 1, {"perfkit/__init__.py": "sizes = lambda *_: [10]", "psutil.py": "1/0"}
    )
    new = environment("2.0", 3, {})
    repo.write(
        {"bench.py": BENCH + "import perfkit\none = of('f', n_range=perfkit.sizes(10, 99, 2))"}
    )
    found = pk.diff(repo.target(), python=(old, new), budget=0.1)
    assert (ratio(found), [row.size for row in found.changes]) == (3, [10])
    assert [side.versions for side in found.sides] == [{"lib": "1.0"}, {"lib": "2.0"}]
    assert found.sides[0].imported["lib"].startswith(str(tmp_path / "1.0"))
    script = "['python', '-c', 'import lib; print(open(lib.__file__).read())']"
    kernel = f"lambda n: lib.f(n) or __import__('subprocess').check_output({script})"
    repo.write({"child.py": BENCH + f"one = of('', kernels=[{kernel}], n_range=[1000])"})
    (failure,) = pk.diff(f"{repo.folder}/child.py:one", python=(old, new)).failures
    assert failure.outcome == "differs"
    repo.write({"lib.py": library()})  # beside the benchmark, it hides both
    with pytest.raises(ValueError, match=r"very same file.*versions are 1\.0 and 2\.0"):
        pk.diff(repo.target(), python=(old, new))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--git nowhere", "before (nowhere): "),
        ("--git=main v9", "after (v9): "),
        ("--git main v9", "has no revision 'v9'"),
        ("--git=--output=x", "has no revision '--output=x'"),
        ("--git a --git b --git c", "git takes one or two values"),
        ("--git HEAD~", "before (HEAD~): "),
        ("--git HEAD HEAD~", "No module named 'lib'"),
        ("--build ./absent", "before (main): the build failed with exit status 127"),
        ("--python absent", "before (absent): there is no interpreter"),
        ("--python true", "before (true): the worker process ended"),
        ("--python true --build make", "needs git"),
        ("--budget 0", "more than 0 seconds"),
        ("--fail-above 5", "such as 10%"),
        ("--set a=1", "is not a function"),
    ],
)
def test_an_error_is_one_line_that_names_the_side(repo, words, message):
    repo.commit({})
    repo.commit({"lib.py": library()})
    done = command(repo.target(), *words.split())
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr


def test_what_cannot_be_checked_out_is_refused(repo, tmp_path, monkeypatch):
    (tmp_path / "bench.py").write_text("")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    with pytest.raises(ValueError, match="nor the current folder is in a git repository"):
        pk.diff("bench.py:one")
    repo.commit({"lib.py": library()})
    repo.write({"data.bin": "x" * 100})
    monkeypatch.setattr(checkouts, "MOST_UNTRACKED_BYTES", 99)
    with pytest.raises(ValueError, match=r"untracked files, such as data\.bin"):
        pk.diff(repo.target())


@pytest.mark.parametrize(
    ("ending", "options"), [(signal.SIGINT, []), (signal.SIGTERM, ["--build", "python lib.py; :"])]
)
def test_being_ended_leaves_no_checkout_and_no_process(repo, tmp_path, ending, options):
    mark = tmp_path / "pid"
    hanging = f"import os, time\nopen({str(mark)!r}, 'w').write(str(os.getpid()))\ntime.sleep(600)"
    repo.commit({"lib.py": hanging})
    state, words = repo.state(), [sys.executable, "-m", "perfkit", "diff", repo.target()]
    with subprocess.Popen([*words, *options]) as process:
        while process.poll() is None and not (mark.exists() and mark.read_text()):
            time.sleep(0.05)
        started = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(ending)
    assert (process.returncode, repo.state()) == (128 + ending, state)
    _, left = psutil.wait_procs(started, timeout=5)
    assert [each for each in left if each.status() != psutil.STATUS_ZOMBIE] == []
