"""Writes an unsigned Alpine package, in the format of apk-v2(5), to standard output.

    python3 apk.py FOLDER <PKGINFO >PACKAGE

It adds `builddate`, `size` and `datahash` to the fields that it reads.
"""

import gzip
import hashlib
import os
import sys
import tarfile
from pathlib import Path

TIME = int(os.environ["SOURCE_DATE_EPOCH"])


def record(name, mode, content=None, checksum=False):
    """A tar header and its padded content. A folder has no content."""
    header = tarfile.TarInfo(name)
    header.mode, header.mtime, header.uname, header.gname = mode, TIME, "root", "root"
    if content is None:
        header.type, content = tarfile.DIRTYPE, b""
    elif checksum:
        header.pax_headers = {"APK-TOOLS.checksum.SHA1": hashlib.sha1(content).hexdigest()}
    header.size = len(content)
    return header.tobuf(tarfile.PAX_FORMAT) + content + bytes(-len(content) % tarfile.BLOCKSIZE)


def main(folder):
    records, size = b"", 0
    for path in sorted(folder.rglob("*")):
        content = None if path.is_dir() else path.read_bytes()
        size += len(content or b"")
        records += record(str(path.relative_to(folder)), path.stat().st_mode & 0o777, content, True)
    data = gzip.compress(records + bytes(2 * tarfile.BLOCKSIZE), mtime=0)
    fields = sys.stdin.read() + f"builddate = {TIME}\nsize = {size}\n"
    fields += f"datahash = {hashlib.sha256(data).hexdigest()}\n"
    # The two gzip streams form one archive, so the first has no end marker.
    control = gzip.compress(record(".PKGINFO", 0o644, fields.encode()), mtime=0)
    sys.stdout.buffer.write(control + data)


main(Path(sys.argv[1]))
