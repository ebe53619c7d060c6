"""The ways in which people save the same text."""

import gzip
import unicodedata

WAYS = {
    "clean": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "gz": lambda text: gzip.compress(text.encode("utf-8-sig")),
    "no final newline": lambda text: text.rstrip("\n").encode(),
    "spaces": lambda text: text.replace(" ", "  ").replace("\n", "  \n").encode(),
    "nfd": lambda text: unicodedata.normalize("NFD", text).encode(),
}


def save(folder, text, way="clean", name="file"):
    path = folder / (f"{name}.gz" if way == "gz" else name)
    path.write_bytes(WAYS[way](text))
    return str(path)
