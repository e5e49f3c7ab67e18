"""What the tests of the detector engine share."""

import random
import re
import string


def fake(length, seed=0):
    return ''.join(random.Random(seed).choices(string.ascii_letters + string.digits, k=length))


KEY = 'ghp_' + fake(36)
CARD = '4111 1111 1111 1111'
PEM_BEGIN, PEM_END = (f'-----{word} PRIVATE KEY-----' for word in ('BEGIN', 'END'))


def cleaned(text, *detectors):
    for detector in detectors:
        verdict = detector(text)
        assert verdict.action in ('allow', 'replace')
        text = verdict.replacement if verdict.action == 'replace' else text
    return text


def blanked(text):
    return re.sub(r'\[redacted:\w+\]', '#', text)


def unmarked(marked):
    return re.sub('[⟦⟧]', '', marked)


def marked(text, findings):
    """The text with ⟦brackets⟧ round each finding."""
    for finding in reversed(findings):
        text = f'{text[: finding.start]}⟦{text[finding.start : finding.end]}⟧{text[finding.end :]}'
    return text


def chunked(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def streamed(detector, chunks):
    """What a stream shows, and what it found."""
    stream = detector.stream()
    return ''.join(map(stream.feed, chunks)) + stream.close(), tuple(stream.findings)
