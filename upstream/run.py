"""Run a framework's own tests under guards that find nothing, and list those that only pass without them."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

NO_TELEMETRY = {'LANGSMITH_TRACING': 'false', 'LANGCHAIN_TRACING_V2': 'false', 'OPENAI_API_KEY': 'unused'}
OPTIONS = ['-q', '--tb=no', '--timeout=30', '--continue-on-collection-errors', '-p', 'guarding', '-o', 'addopts=']
LOOPBACK_ONLY = ['--allow-hosts=127.0.0.1,::1', '--allow-unix-socket']


def openai_files(source):
    """Those that run agents. Sandboxes and input queues are refused, and extensions and examples need more set-up."""
    files = (file.relative_to(source) for file in source.glob('tests/**/test_*.py'))
    kept = (file for file in files if not re.search('sandbox|input_queue|extensions|example', str(file)))
    return sorted(str(file) for file in kept if 'Runner.run' in (source / file).read_text('utf-8'))


def langchain_files(source):
    shutil.rmtree(source / 'langchain')  # Or it would shadow the installed package.
    return ['tests/unit_tests/agents']


SUITES = {'openai-agents': (openai_files, 0.94), 'langchain': (langchain_files, 0.995)}
"""By package: its test files, and the share of them that must hold."""


def unpacked_sdist(package, folder):
    wanted = f'{package}=={version(package)}'
    download = ['pip', 'download', '--quiet', '--no-deps', '--no-binary', package, '--dest', folder, wanted]
    subprocess.run([sys.executable, '-m', *download], check=True)
    [archive] = folder.glob('*.tar.gz')
    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter='data')
    return folder / archive.name.removesuffix('.tar.gz')


def outcomes(source, files, *options):
    """By test id, the error of each test that ran, or `None` if it passed."""
    report = source / 'outcomes.json'
    report.unlink(missing_ok=True)
    environment = {**os.environ, **NO_TELEMETRY, 'PYTHONPATH': str(Path(__file__).parent.resolve())}
    command = [sys.executable, '-m', 'pytest', *OPTIONS, *LOOPBACK_ONLY, f'--outcomes={report}', *options, *files]
    done = subprocess.run(command, cwd=source, env=environment, capture_output=True, text=True)
    if done.returncode > 1:
        sys.exit(f'pytest did not finish:\n{done.stdout[-2000:]}{done.stderr[-2000:]}')
    return json.loads(report.read_text('utf-8'))


def main(package):
    files_of, required = SUITES[package]
    with tempfile.TemporaryDirectory() as folder:
        source = unpacked_sdist(package, Path(folder))
        guarded = outcomes(source, files_of(source), f'--guard={package}')
        failed = {test: error for test, error in guarded.items() if error}
        plain = outcomes(source, sorted({test.partition('::')[0] for test in failed})) if failed else {}
    broken = {test: error for test, error in failed.items() if plain.get(test) is None}
    for test, error in broken.items():
        print(f'{test}\n    {error}')
    held = len(guarded) - len(failed)
    print(f'{package} {version(package)}: {held} of {held + len(broken)} hold')
    return held > 0 and held >= required * (held + len(broken))


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('package', choices=SUITES)
    sys.exit(not main(parser.parse_args().package))
