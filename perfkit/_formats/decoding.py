"""What lies between a file and its text: gzip, and the encoding."""

import gzip
import io
import zlib

import chardet

GZIP_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile)


def unpacked(file: io.BufferedReader) -> io.BufferedReader | gzip.GzipFile:
    return gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file


def encoding_of(content: bytes) -> str:
    era, length = chardet.EncodingEra.MODERN_WEB, len(content) + 1
    found = chardet.detect(content, encoding_era=era, prefer_superset=True, max_bytes=length)
    return found["encoding"] or "utf-8"  # a label's control characters look binary to chardet
