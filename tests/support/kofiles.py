"""Small ELF files that kmod's tools and our parser read as kernel modules. They hold no code."""

import hashlib
import struct

from ansible_collections.baremetal.kmod.plugins.module_utils._kernel.architectures import ARCHITECTURES

PROGBITS, SYMTAB, STRTAB, NOTE = 1, 2, 3, 7
GLOBAL, WEAK = 0x10, 0x20


def build_id(name, kernel="6.1.0-1-amd64", build="v1"):
    """The build ID that `make_ko` gives such a module."""
    return hashlib.sha1(f"{name.replace('-', '_')} {kernel} {build}".encode()).hexdigest()


def build_id_note(hex_id, order="="):
    """A build ID as sysfs shows it."""
    return struct.pack(order + "III", 4, len(hex_id) // 2, 3) + b"GNU\0" + bytes.fromhex(hex_id)


def make_ko(
    name,
    *,
    kernel="6.1.0-1-amd64",
    build="v1",
    vermagic=None,
    architecture="x86_64",
    depends=(),
    soft_pre=(),
    soft_post=(),
    parameters=(),
    imports=(),
    versions=None,
    exports=None,
    signed=False,
    info=None,
    weak_imports=(),
    sections=None,
):
    """`versions` and `exports` map symbols to CRCs (an export's may be None). `info` is a dict or `key=value` list."""
    machine, bits, order = ARCHITECTURES[architecture].elf
    modinfo = [
        f"name={name.replace('-', '_')}",
        f"vermagic={kernel + ' SMP preempt mod_unload modversions ' if vermagic is None else vermagic}",
        f"depends={','.join(depends)}",
        *(f"parmtype={parameter}:charp" for parameter in parameters),
        *([f"softdep=pre: {' '.join(soft_pre)} post: {' '.join(soft_post)}"] if soft_pre or soft_post else []),
        *([f"{key}={value}" for key, value in info.items()] if isinstance(info, dict) else info or ()),
    ]
    exports = exports if isinstance(exports, dict) else dict.fromkeys(exports or ())
    crcs = {symbol: crc for symbol, crc in exports.items() if crc is not None}
    record = order + ("I60s" if bits == 32 else "Q56s")
    contents = {
        "__ksymtab": bytes(12 * len(exports)),
        "__kcrctab": struct.pack(f"{order}{len(crcs)}I", *crcs.values()),
        "__ksymtab_strings": _table(exports)[0],
        "__versions": b"".join(struct.pack(record, crc, symbol.encode()) for symbol, crc in (versions or {}).items()),
        ".modinfo": _table(modinfo)[0][1:],
        ".note.gnu.build-id": build_id_note(build_id(name, kernel, build), order),
        **(sections or {}),
    }
    symbols = [
        *((f"__ksymtab_{symbol}", GLOBAL, 1, 12 * index) for index, symbol in enumerate(exports)),
        *((f"__crc_{symbol}", GLOBAL, 2, 4 * index) for index, symbol in enumerate(crcs)),
        *((symbol, GLOBAL, 0, 0) for symbol in imports),
        *((symbol, WEAK, 0, 0) for symbol in weak_imports),
    ]
    data = _elf(machine, bits, order, contents, symbols)
    if signed:
        signature = b"\x30\x20" + hashlib.sha256(data).digest()
        data += signature + struct.pack(">BBBBB3xI", 0, 0, 2, 0, 0, len(signature)) + b"~Module signature appended~\n"
    return data


def _table(strings):
    table, offsets = b"\0", {}
    for string in strings:
        offsets[string] = len(table)
        table += string.encode() + b"\0"
    return table, offsets


def _elf(machine, bits, order, contents, symbols):
    word = "I" if bits == 32 else "Q"
    header, row = struct.Struct(f"{order}16sHHI3{word}I6H"), struct.Struct(f"{order}II4{word}II2{word}")
    strings, at = _table(symbol[0] for symbol in symbols)
    entries = [
        struct.pack(order + "IIIBBH", at.get(name, 0), value, 0, binding, 0, section)
        if bits == 32
        else struct.pack(order + "IBBHQQ", at.get(name, 0), binding, 0, section, value, 0)
        for name, binding, section, value in [("", 0, 0, 0), *symbols]
    ]
    contents = {**contents, ".symtab": b"".join(entries), ".strtab": strings, ".shstrtab": b""}
    contents[".shstrtab"], name_at = _table(contents)
    kinds = {".symtab": SYMTAB, ".strtab": STRTAB, ".shstrtab": STRTAB, ".note.gnu.build-id": NOTE}
    body, rows = b"", bytes(row.size)
    for name, content in contents.items():
        link, first_global, step = (len(contents) - 1, 1, len(entries[0])) if name == ".symtab" else (0, 0, 0)
        place = (header.size + len(body), len(content))
        rows += row.pack(name_at[name], kinds.get(name, PROGBITS), 0, 0, *place, link, first_global, 4, step)
        body += content + bytes(-len(content) % 8)
    ident = b"\x7fELF" + bytes([bits // 32, 1 if order == "<" else 2, 1])
    sizes = (header.size, 0, 0, row.size, len(contents) + 1, len(contents))
    return header.pack(ident, 1, machine, 1, 0, 0, header.size + len(body), 0, *sizes) + body + rows
