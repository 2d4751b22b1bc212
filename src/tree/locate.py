"""Prints where this interpreter would import packages from, importing none of them.

Arguments: the name prefix of vllm-patch's own folders, then the packages wanted. Packages that
hold such a folder are printed too. Each is four fields, each after a NUL: its name, its folder
(for a single module, its file), the dist-info of an editable install of it, and the overlay that
takes its place.
"""

import sys

# `-c` puts the current folder first, where a checkout would hide the install that serves.
if sys.path and not sys.path[0]:
    del sys.path[0]

import os


def read(path: str) -> str:
    try:
        with open(path, encoding="utf-8") as file:
            return file.read()
    except (OSError, ValueError):
        return ""


def names_in(folder: str) -> "list[str]":
    try:
        return os.listdir(folder)
    except OSError:
        return []


def editable_project(dist_info: str) -> str:
    """The source folder of an editable install, or nothing."""
    origin = read(os.path.join(dist_info, "direct_url.json"))
    if '"editable"' not in origin:
        return ""
    import json
    from urllib.parse import unquote, urlparse

    return os.path.realpath(unquote(urlparse(str(json.loads(origin)["url"])).path))


def folder_of(name: str) -> str:
    """As `importlib.util.find_spec` would have it, whose import takes longer than all of this."""
    for finder in sys.meta_path:
        if spec := getattr(finder, "find_spec", lambda *_: None)(name, None):
            return str(next(iter(spec.submodule_search_locations or []), spec.origin or ""))
    return ""


def is_patched(folder: str, prefix: str) -> bool:
    return any(os.path.lexists(os.path.join(folder, prefix + end)) for end in ("", "-txn"))


def main(prefix: str, wanted: "list[str]") -> None:
    names = set(wanted)
    projects = {}
    for site in sys.path:
        for name in names_in(site):
            path = os.path.join(site, name)
            if not name.endswith(".dist-info"):
                if is_patched(path, prefix):
                    names.add(name)
            elif project := editable_project(path):
                projects[project] = path
                names.add(name.split("-")[0])
                names.update(read(os.path.join(path, "top_level.txt")).split())
    serving = {name: folder_of(name) for name in sorted(filter(str.isidentifier, names))}
    overlays = [site for site in sys.path if os.path.isdir(f"{site}/{prefix}-overlay")]
    sys.path[:] = [site for site in sys.path if site not in overlays]
    for name, served in serving.items():
        folder = folder_of(name) if overlays else served
        if name in wanted or any(at and is_patched(at, prefix) for at in (served, folder)):
            real = os.path.realpath(folder)
            owners = [info for root, info in projects.items() if real.startswith(root + os.sep)]
            above = os.path.dirname(served).split(f"/{prefix}-overlay/")[0]
            overlay = "" if served == folder else os.path.abspath(above)
            fields = [name, folder and os.path.abspath(folder), "".join(owners[:1]), overlay]
            sys.stdout.buffer.write(b"".join(b"\0" + os.fsencode(field) for field in fields))


main(sys.argv[1], sys.argv[2:])
