"""Packages as pip and uv really install, reinstall and remove them."""

import os
import shutil

import pytest
from install_rig import CONFIG, FILES, Venv, build_wheel, run, snapshot, tool
from needs import need

INSTALLERS = pytest.mark.parametrize("installer", ["pip", "uv"])


@pytest.mark.parametrize("mode", ["hardlink", "symlink", "copy"])
def test_uvs_cache_and_other_venvs_do_not_change(tmp_path, wheel, patch, mode):
    cache = tmp_path / "cache"
    mine, other = Venv(tmp_path / "mine"), Venv(tmp_path / "other")
    for venv in (mine, other):
        venv.uv("install", f"--link-mode={mode}", f"--cache-dir={cache}", wheel)
    config = mine.site / "vllm/config.py"
    assert config.samefile(other.site / "vllm/config.py") == (mode != "copy")
    before = [snapshot(folder) for folder in (cache, other.site, mine.site)]

    mine.tool("apply", patch)
    mine.tool("verify", "--all")
    assert config.read_text() == "BLOCK_SIZE = 32\n"
    assert [snapshot(cache), snapshot(other.site)] == before[:2]
    mine.tool("rollback")
    assert [snapshot(folder) for folder in (cache, other.site, mine.site)] == before
    assert config.is_symlink() == (mode == "symlink")


def test_a_link_is_not_restored_once_the_cache_is_gone(tmp_path, wheel, venv, patch):
    venv.uv("install", "--link-mode=symlink", f"--cache-dir={tmp_path / 'cache'}", wheel)
    venv.tool("apply", patch)
    shutil.rmtree(tmp_path / "cache")
    tool("rollback", "--root", venv.site)
    assert (venv.site / "vllm/config.py").read_text() == CONFIG


@pytest.mark.parametrize("kind", ["timestamp", "unchecked-hash", "optimised", "elsewhere"])
def test_the_new_code_runs(tmp_path, wheel, venv, patch, kind):
    venv.pip("install", wheel)
    env = {
        "optimised": {"PYTHONOPTIMIZE": "2"},
        "elsewhere": {"PYTHONPYCACHEPREFIX": tmp_path / "bytecode"},
    }.get(kind, {})
    mode = "timestamp" if kind == "elsewhere" else kind.replace("optimised", "unchecked-hash")
    for command, wanted in [(("apply", patch), 32), (("rollback",), 16)]:
        # As if the file had been written in the very second in which the tool will write it.
        os.utime(venv.site / "vllm/config.py")
        compile_all = ["-m", "compileall", "-qf", f"--invalidation-mode={mode}", venv.site / "vllm"]
        run(venv.python, *compile_all, env=env)
        tool(*command, "--root", venv.site, "--no-python-check")
        assert venv.block_size(**env) == wanted
    assert not (venv.site / "vllm/hooks").exists()


@INSTALLERS
def test_a_reinstall(wheel, venv, patch, installer):
    install = getattr(venv, installer)
    install("install", wheel)
    venv.tool("apply", patch)
    install("install", "--force-reinstall", wheel)
    venv.tool("verify", code=1)
    venv.tool("apply", patch)
    venv.tool("verify", "--all", patch)
    assert venv.block_size() == 32


@INSTALLERS
def test_an_upgrade(tmp_path, wheel, venv, patch, installer):
    install = getattr(venv, installer)
    install("install", wheel)
    venv.tool("apply", patch)
    newer = {**FILES, "config.py": f"{CONFIG}NEW = 1\n"}
    install("install", build_wheel(tmp_path / "wheels", "0.36.0", newer))
    upgraded = snapshot(venv.site)
    venv.tool("verify", code=1)
    venv.tool("rollback")
    assert snapshot(venv.site) == upgraded
    venv.tool("apply", patch)
    assert (venv.site / "vllm/config.py").read_text() == "BLOCK_SIZE = 32\nNEW = 1\n"


@INSTALLERS
def test_an_uninstall_leaves_nothing(wheel, venv, patch, installer):
    empty = set(venv.site.iterdir())
    getattr(venv, installer)("install", wheel)
    venv.tool("apply", patch)
    run(venv.python, "-c", "import vllm.core.engine", env={"PYTHONDONTWRITEBYTECODE": ""})
    assert (venv.site / "vllm/hooks/__pycache__").exists()
    getattr(venv, installer)("uninstall", "vllm", *(["--yes"] if installer == "pip" else []))
    assert set(venv.site.iterdir()) - {venv.site / "__pycache__"} == empty


def test_the_serving_copy_is_patched(tmp_path, wheel, venv, patch):
    other = Venv(tmp_path / "other")
    for each in (venv, other):
        each.uv("install", wheel)
    checkout = shutil.copytree(venv.site / "vllm", tmp_path / "checkout/vllm").parent
    bystanders = [snapshot(other.site), snapshot(checkout)]
    paths = {each: f"{each.root}/bin:{os.environ['PATH']}" for each in (venv, other)}
    ways = [
        (["--python", venv.python], {"VIRTUAL_ENV": other.root, "PATH": paths[other]}),
        ([], {"VIRTUAL_ENV": venv.root, "PATH": paths[other]}),
        ([], {"PATH": paths[venv]}),
    ]
    for flags, env in ways:
        said = tool("apply", patch, *flags, env=env, cwd=checkout).said
        assert f"at {venv.site}/vllm\n" in said
        assert ("on PATH belongs to another install" in said) == (env["PATH"] == paths[other])
        assert venv.block_size() == 32
        venv.tool("rollback")
    assert [snapshot(other.site), snapshot(checkout)] == bystanders


def write_project(folder, layout):
    for path, text in FILES.items():
        file = folder / layout / "vllm" / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    (folder / "pyproject.toml").write_text('[project]\nname = "vllm"\nversion = "0.35.0"\n')
    return folder / layout


@pytest.mark.parametrize("layout", [".", "src"])
def test_an_editable_install(tmp_path, venv, patch, layout):
    need("downloads")  # The build fetches setuptools.
    source = write_project(tmp_path / "project", layout)
    venv.uv("install", "--editable", tmp_path / "project")
    before = [snapshot(source), snapshot(venv.site, books=False)]
    assert f"vllm 0.35.0 at {source / 'vllm'}\n" in venv.tool("apply", patch).said
    assert venv.block_size(PYTHONDONTWRITEBYTECODE="1") == 32
    venv.tool("verify", patch)
    venv.tool("rollback")
    assert [snapshot(source), snapshot(venv.site, books=False)] == before


def test_a_checkout_with_no_dist_info(tmp_path, venv, patch):
    source = write_project(tmp_path / "vllm", ".")
    before = snapshot(source)
    venv.tool("apply", patch, env={"PYTHONPATH": source})
    assert venv.block_size(PYTHONPATH=source, PYTHONDONTWRITEBYTECODE="1") == 32
    tool("rollback", "--root", source)
    assert snapshot(source) == before
