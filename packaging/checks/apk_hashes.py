"""Checks the layout and the hashes of the .apk that is named, as apk-v2(5) gives them."""

import hashlib
import io
import sys
import tarfile
import zlib
from pathlib import Path

stream = zlib.decompressobj(wbits=31)
control = stream.decompress(Path(sys.argv[1]).read_bytes())
data = stream.unused_data
assert not control.endswith(bytes(1024)), "the control section has an end marker"
fields = tarfile.open(fileobj=io.BytesIO(control)).extractfile(".PKGINFO").read().decode()
assert f"datahash = {hashlib.sha256(data).hexdigest()}\n" in fields, "wrong datahash"
files = tarfile.open(fileobj=io.BytesIO(data))
for file in filter(tarfile.TarInfo.isfile, files):
    checksum = hashlib.sha1(files.extractfile(file).read()).hexdigest()
    assert file.pax_headers.get("APK-TOOLS.checksum.SHA1") == checksum, f"wrong checksum: {file.name}"
