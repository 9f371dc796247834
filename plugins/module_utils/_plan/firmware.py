"""Places firmware so that it is what the kernel reads."""

from __future__ import annotations

from typing import Collection, Iterator, Mapping

from .._errors import KmodError
from .._observe import firmware_search
from .._observe.observed import Observed
from .._store import layout
from .._store.files import FileContent
from .._store.state import Build, State, name_of
from .._transaction.kernel_steps import SetClassPath
from .._transaction.steps import PutFile
from .goals import firmware_folder
from .owned_files import FileChanges, own

# Our files get this time. One that has our bytes and another time has been written by a package since.
_OUR_TIME_NS = 10**18


def plan_firmware(
    builds: Mapping[str, Build], keys: Collection[str], state: State, observed: Observed, class_path: str
) -> tuple[FileChanges, set[str]]:
    """The changes, and the drivers whose firmware they touch. `class_path` is what firmware_class.path will be."""
    folders = [class_path, *firmware_search.standard_folders(observed.kernel)]
    searched = [observed.firmware_folders.get(folder, folder) for folder in folders if folder]
    claims: list[tuple[str, str, FileContent | None]] = []
    rivals, warnings = [], []
    for key, build in builds.items():
        folder = firmware_folder(build, observed)
        for name, blob in build.payload.firmware.items():
            claims.append((key, f"{folder}/{name}", FileContent(blob.digest, blob.size, mtime_ns=_OUR_TIME_NS)))
            path = f"{observed.firmware_folders.get(folder, folder)}/{name}"
            found = list(_rivals(path, name, blob.digest, searched, state, observed))
            if firmware_search.name_in(path, searched):
                rivals += [(key, rival) for rival in found]
                continue
            warnings.append(
                f"{name_of(key)}: the kernel does not look for firmware in {folder}"
                f"{f', and would read {found[0]}' if found else ''}. Set `kernel_modules_set_firmware_class_path: true`"
            )
            if found:
                raise KmodError(f"{warnings[-1]}.")
    ours = {observed.place(claim[1]).path for claim in claims}
    for key, rival in (pair for pair in rivals if pair[1] not in ours):
        _check_removable(key, rival, keys, state, observed)
        claims.append((key, rival, None))
    changes = own(claims, keys, state, observed)
    changes.warnings += dict.fromkeys(warnings)
    written = {step.path for step in changes.steps if isinstance(step, PutFile)}
    return changes, {key for key, path, content in claims if observed.place(path).path in written}


def _rivals(path: str, name: str, digest: str, searched: list[str], state: State, observed: Observed) -> Iterator[str]:
    """The other files that the kernel would read in place of ours, and those that we keep out of its way."""
    for candidate in firmware_search.candidates(firmware_search.name_in(path, searched) or name, searched):
        place = observed.place(candidate)
        if candidate == path:
            return
        differs = place.content and (place.content.link or place.content.digest not in ("", digest))
        if differs or (place.path in state.files and not state.files[place.path].digest):
            yield place.path


def _check_removable(key: str, rival: str, keys: Collection[str], state: State, observed: Observed) -> None:
    others = (
        [name_of(owner) for owner in state.files[rival].owners if owner not in keys] if rival in state.files else []
    )
    problem = f"{name_of(key)}: the kernel would read {rival} in place of this driver's firmware"
    if others:
        raise KmodError(f"{problem}, and that file belongs to {others[0]}. Drop the firmware from one of them.")
    if rival.startswith(tuple(f"{observed.firmware_folders.get(folder, folder)}/" for folder in observed.read_only)):
        raise KmodError(f"{problem}, and that file is read-only. Ship the firmware uncompressed, which comes first.")


def plan_class_path(running: Mapping[str, Build], observed: Observed) -> tuple[SetClassPath | None, str | None]:
    """The step that sets or restores firmware_class.path, and the value to restore later."""
    wanted = {
        firmware_folder(build, observed): key
        for key, build in running.items()
        if build.payload.firmware
        if build.settings.set_firmware_class_path or firmware_folder(build, observed) == layout.WRITABLE_FIRMWARE
    }
    now, before = observed.class_path, observed.session.class_path
    if not wanted:
        return (None if now is None or before is None or before == now else SetClassPath(before, now)), None
    (folder, key), *others = wanted.items()
    if others:
        raise KmodError(
            f"{name_of(key)} and {name_of(others[0][1])} need firmware_class.path to be {folder} and {others[0][0]}, "
            "and it holds one folder. Give both the same firmware path."
        )
    if now is None:
        raise KmodError(f"{name_of(key)}: this kernel has no firmware_class.path, so it cannot look in {folder}.")
    if folder == layout.WRITABLE_FIRMWARE and before is None and now not in ("", folder):
        raise KmodError(
            f"{name_of(key)}: {running[key].settings.firmware_folder} is read-only, and firmware_class.path already "
            f"points to {now}. Set `kernel_modules_firmware_path` to that folder."
        )
    return (None if now == folder else SetClassPath(folder, now)), (now if before is None else before)
