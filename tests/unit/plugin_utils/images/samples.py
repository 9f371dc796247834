"""Images, written as a dict from path to content."""

import io
import tarfile
from dataclasses import dataclass

KERNEL = "6.1.0-1-amd64"
MODULES = f"opt/lib/modules/{KERNEL}"
FOLDER = None


@dataclass
class Link:
    target: str
    type: bytes = tarfile.SYMTYPE


def hard_link(target):
    return Link(target, tarfile.LNKTYPE)


def tar(files):
    result = io.BytesIO()
    with tarfile.open(fileobj=result, mode="w") as archive:
        for path, content in files.items():
            member = tarfile.TarInfo(path)
            if content is FOLDER:
                member.type = tarfile.DIRTYPE
            elif isinstance(content, Link):
                member.type, member.linkname = content.type, content.target
            else:
                member.size = len(content)
            archive.addfile(member, io.BytesIO(content) if member.size else None)
    return result.getvalue()


def write_folder(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is FOLDER:
            path.mkdir(exist_ok=True)
        elif isinstance(content, Link):
            path.symlink_to(content.target)
        else:
            path.write_bytes(content)
    return folder


def packed_files(images, payload, scratch):
    """What a node would receive: each module's and firmware file's bytes, read back from the pack."""
    images.pack(payload.blobs(), scratch / "pack.tar.gz")
    with tarfile.open(scratch / "pack.tar.gz", "r:gz") as archive:
        packed = {member.name: archive.extractfile(member).read() for member in archive}
    blobs = {name: module.blob for name, module in payload.modules.items()} | payload.firmware
    assert set(packed) == {blob.digest for blob in blobs.values()}
    return {name: packed[blob.digest] for name, blob in blobs.items()}
