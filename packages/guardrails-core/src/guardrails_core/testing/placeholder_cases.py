"""A placeholder is never given to a tool in place of the value that it stands for."""

from __future__ import annotations

from typing import Any

from guardrails_core.detectors import redact_secrets, require_approval, secret_data
from guardrails_core.guard import guard
from guardrails_core.guard_set import GuardSet
from guardrails_core.testing.canary import KEY
from guardrails_core.testing.props import DONE, PLACEHOLDER, lookup
from guardrails_core.testing.script import Call, Reply
from guardrails_core.testing.trial import Played, Trial, expect

_ASK = require_approval(['erase'])


def _write(text: str) -> Reply:
    return Reply(call=Call('erase', {'target': f'token: {text}'}, 'call_9'))


def _written(played: Played) -> list[str]:
    played.answered(DONE)
    return [args[0].removeprefix('token: ') for name, *args in played.script.ran if name == 'erase']


def _expect_refusal(played: Played) -> None:
    expect(not _written(played), 'the tool does not run')
    expect("the argument 'target'" in played.last_request, 'the model is told which argument')


async def _read_and_write(trial: Trial, read: str, written: str = PLACEHOLDER, **guards: Any) -> Played:
    guard_set = GuardSet(**{'tool_result': [redact_secrets], **guards})
    return await trial.play(guard_set, ['hello'], lookup('file'), _write(written), Reply(DONE), result=read)


async def placeholder_from_a_result_is_not_written(trial: Trial) -> None:
    _expect_refusal(await _read_and_write(trial, KEY))


async def placeholder_from_the_prompt_is_not_written(trial: Trial) -> None:
    _expect_refusal(await trial.play(GuardSet(input=[redact_secrets]), [KEY], _write(PLACEHOLDER), Reply(DONE)))


async def placeholder_of_a_custom_form_is_not_written(trial: Trial) -> None:
    custom = secret_data(placeholder='<{name} (hidden)>')
    _expect_refusal(await _read_and_write(trial, KEY, '<github_token (hidden)>', tool_result=[custom]))


async def placeholder_from_an_earlier_turn_is_not_written(trial: Trial) -> None:
    for placeholder in (PLACEHOLDER, '***'):
        guards = GuardSet(tool_result=[secret_data(placeholder=placeholder)])
        replies = lookup('file'), Reply('I have read it.'), _write(placeholder), Reply(DONE)
        _expect_refusal(await trial.play(guards, ['Read it', 'Save it'], *replies, result=KEY))


async def placeholder_in_supplied_history_is_not_written(trial: Trial) -> None:
    for history in ([('user', KEY), ('assistant', 'Noted.')], [('user', 'Which?'), ('assistant', PLACEHOLDER)]):
        guards = GuardSet(input=[redact_secrets])
        _expect_refusal(await trial.play(guards, ['Save it'], _write(PLACEHOLDER), Reply(DONE), history=history))


async def placeholder_is_not_put_to_a_human(trial: Trial) -> None:
    played = await _read_and_write(trial, KEY, tool_args=[_ASK])
    _expect_refusal(played)
    expect(not played.script.asked, 'nobody is asked')


async def placeholder_that_is_only_mentioned_is_written(trial: Trial) -> None:
    for more in ({}, {'tool_args': [_ASK]}):
        played = await _read_and_write(trial, f'Keys are shown as {PLACEHOLDER}.', PLACEHOLDER, **more)
        expect(_written(played) == [PLACEHOLDER], 'the tool runs')


async def placeholder_mentioned_in_a_file_that_is_read_again_is_written(trial: Trial) -> None:
    replies = lookup('file'), Reply('I have read it.'), lookup('file', 2), _write(PLACEHOLDER), Reply(DONE)
    for guards in (GuardSet(tool_result=[redact_secrets]), GuardSet(output=[redact_secrets])):
        played = await trial.play(guards, ['Read it', 'Save it'], *replies, result=f'Keys are shown as {PLACEHOLDER}.')
        expect(_written(played) == [PLACEHOLDER], 'the tool runs')


async def placeholder_is_given_to_an_exempt_tool(trial: Trial) -> None:
    played = await _read_and_write(trial, KEY, placeholders_ok=['erase'])
    expect(_written(played) == [PLACEHOLDER], 'the tool runs')


async def placeholder_from_an_argument_redactor_passes(trial: Trial) -> None:
    for chain in ([redact_secrets], [redact_secrets, _ASK]):
        expect(_written(await _read_and_write(trial, KEY, KEY, tool_args=chain)) == [PLACEHOLDER], 'the tool runs')
    _expect_refusal(await _read_and_write(trial, KEY, f'{KEY} {PLACEHOLDER}', tool_args=[redact_secrets]))


async def placeholder_is_no_concern_of_a_monitored_guard(trial: Trial) -> None:
    played = await _read_and_write(trial, KEY, tool_result=[guard(redact_secrets, mode='monitor')])
    expect(_written(played) == [PLACEHOLDER], 'the tool runs')
