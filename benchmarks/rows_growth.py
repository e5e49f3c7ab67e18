"""Whether time stays linear on dense tables, wide values, and text that repeats the opening of a match.

Only each guard's worst text is shown.
"""

from itertools import count, islice

from timing import Row, race

from guardrails_core import GuardSet
from guardrails_core.detectors import allowed_hosts, blocked_keywords, redact_personal_data, redact_secrets

OPENINGS = [
    *('sk-', 'ghp_', 'eyJ', 'password=', 'token: ', 'Bearer ', '-----BEGIN PRIVATE', 'a://b:', '$2b$'),
    *('a@', 'a.', '1 ', '1-', '+1', '4111 ', 'DE89', 'call 1', '.', 'a', '\\', '%25', '\x1b[', '\u200b', '１'),
    *('&#64;', 'c29tZSB0ZXh0IGhlcmUs', 'A' * 64 + '\n', '-----END PRIVATE KEY-----'),
]
# What starts a reader: labels, headers and line prefixes.
LANDMARKS = ['["password",', '\\"password\\",', 'password:\n', 'phone,"', '"value": ', 'name: A\n', '> > a\n', '1\ta\n']
LINKS = ['](', 'http:a.', '/src=', 'a', '//a.', '/', 'url(', ']: ', '&#', 'www.', 'a://', '。a']
NUMBERS = count()
DEFAULTS = GuardSet(output=[redact_secrets, redact_personal_data])


def streamed(text):
    stream = DEFAULTS.stream()
    for start in range(0, len(text), 100):
        stream.feed(text[start : start + 100])
    stream.close()


def table(size):
    return 'user,phone,password\n' + ''.join(f'u{n},30355{n % 10**5:05},Otter-{n}\n' for n in range(size // 30))


def wide_dict(size):
    """Its keys are new each time, or a small one would be answered from caches."""
    both({f'svc{n}_token': 'not set' for n in islice(NUMBERS, size // 30)})


def records(size):
    return [{'name': 'Iris Okafor', 'phone': 3035500000 + n % 10**5} for n in range(size // 45)]


def both(value):
    DEFAULTS.check_sync('output', value)


def rows(quick):
    size = 10_000 if quick else 100_000
    for name, run, units in [
        ('secrets', redact_secrets, OPENINGS),
        ('personal data', redact_personal_data, OPENINGS),
        ('both, streamed', streamed, OPENINGS),
        ('both, on labels and prefixes', both, LANDMARKS),
        ('both, a table with two findings in each row', both, [table]),
        ('both, that table streamed', streamed, [table]),
        ('both, a dict of `*_token` keys', wide_dict, [int]),
        ('both, records with a name and a phone', both, [records]),
        ('keywords', blocked_keywords(['project heron']), ['project ', 'project', 'p']),
        ('allowed_hosts', allowed_hosts(['example.org']), LINKS),
    ]:
        large, small = max((_times(run, unit, size) for unit in units), key=lambda pair: pair[0] / pair[1])
        # Linear time gives a ratio of 1, and quadratic time 0.1.
        yield Row(f'{name}, {size // 100:,} KB, against ten runs on a tenth', large, small * 10, 0.5)


def _times(run, unit, size):
    small, large = (unit(each) if callable(unit) else unit * (each // len(unit)) for each in (size, size * 10))
    times = race({'large': lambda: run(large), 'small': lambda: run(small)}, rounds=1)
    return times['large'], times['small']
