"""DLMS's encrypted frame ("general-glo-ciphering"), in which some P1 and HAN ports wrap their telegrams.

It is 0xDB, the meter's eight-byte title, a length, a security byte, a counter, the AES-GCM text and a tag. The tag
needs a second key, which operators do not always give out, so it is not checked: the telegram has its own checksum.
"""

import re

HEADER = re.compile(rb"\xdb\x08(.{8})(?:\x82(..)|\x81(.)|([\x12-\x7f]))([\x20\x21\x30\x31])(.{4})", re.DOTALL)
AUTHENTICATED = 0x10
TAG_BYTES = 12
FIRST_BLOCK = 2
"""GCM encrypts in counter mode, and starts the text at this count."""


def frame_end(header: re.Match[bytes]) -> int:
    return header.start(5) + int.from_bytes(header[2] or header[3] or header[4])


def decrypt(header: re.Match[bytes], key: bytes) -> bytes:
    """The text of the frame that starts with `header`. With a wrong key it is noise."""
    from Crypto.Cipher import AES

    end = frame_end(header) - (TAG_BYTES if header[5][0] & AUTHENTICATED else 0)
    cipher = AES.new(key, AES.MODE_CTR, nonce=header[1] + header[6], initial_value=FIRST_BLOCK)
    return cipher.decrypt(header.string[header.end() : end])
