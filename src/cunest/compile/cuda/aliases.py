"""Hides awkward paths from NVIDIA's compilers.

They copy file names into PTX unescaped, and nvcc hands its arguments to a shell. So a folder whose
name is not plain goes in as a link with a name of our own, and messages get the real name back.
"""

import dataclasses
import re
from collections.abc import Iterator
from contextlib import contextmanager

from cunest.compile.cuda.source import Job
from cunest.compile.scratch import scratch_folder
from cunest.errors import CompileError

AWKWARD = re.compile(r"[^\w./+-]", re.ASCII)


@contextmanager
def plain_paths(job: Job) -> Iterator[Job]:
    """`job`, with plain names for its file and folders."""
    unit = job.unit
    folders = [job.own_headers, *job.recipe.include_dirs, *([unit.folder] if unit.folder else [])]
    awkward = [folder for folder in dict.fromkeys(folders) if AWKWARD.search(str(folder))]
    is_file = not unit.name.startswith("<")
    if not awkward and not (is_file and AWKWARD.search(unit.name)):
        yield job
        return
    with scratch_folder() as scratch:
        links = {folder: scratch / f"folder-{number}" for number, folder in enumerate(awkward)}
        for folder, link in links.items():
            link.symlink_to(folder.absolute())
        name = AWKWARD.sub("_", unit.name) if is_file else unit.name
        units = list(job.recipe.units)
        near = unit.folder and links.get(unit.folder, unit.folder)
        units[job.index] = dataclasses.replace(unit, name=name, folder=near)
        own, *searched = (links.get(f, f) for f in (job.own_headers, *job.recipe.include_dirs))
        recipe = dataclasses.replace(job.recipe, units=tuple(units), include_dirs=tuple(searched))
        try:
            yield dataclasses.replace(job, recipe=recipe, own_headers=own)
        except CompileError as error:
            message = str(error).replace(name, unit.name)
            for folder, link in links.items():
                message = message.replace(f"{link}/", f"{folder}/")
            raise CompileError(message) from None
